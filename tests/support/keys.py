"""PGP keys, as fixtures."""
