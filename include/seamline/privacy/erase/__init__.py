"""Takes people out of the lake for good."""
