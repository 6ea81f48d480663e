"""Erases people for good, and answers their requests to see what the lake holds of them."""
