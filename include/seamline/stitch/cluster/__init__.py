"""Turns likely pairs into people."""
