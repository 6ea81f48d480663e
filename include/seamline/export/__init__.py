"""Decides what an export sends: its rows, their changes, the reasons to hold it, and its history."""
