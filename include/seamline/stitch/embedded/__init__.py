"""Runs Stitch with every record in one process."""
