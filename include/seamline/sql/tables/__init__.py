"""Builds and checks the tables that are made from other tables."""
