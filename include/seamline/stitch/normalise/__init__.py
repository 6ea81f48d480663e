"""Turns the rows of tagged tables into cleaned records, without their junk."""
