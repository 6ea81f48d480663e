"""Sources that are asked for their rows: HTTP APIs and databases. One pull lands as one file, or not at all."""
