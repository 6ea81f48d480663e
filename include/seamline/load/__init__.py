"""Turns landed files into typed history, and history into tables."""
