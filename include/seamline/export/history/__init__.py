"""What each export has sent."""
