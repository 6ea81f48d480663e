"""Local servers, as fixtures."""
