"""Finds the pairs of records that are likely to be one person: blocking, comparing and scoring."""
