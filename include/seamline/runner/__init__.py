"""Runs a step, or a whole plan."""
