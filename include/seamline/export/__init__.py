"""Sends tables to folders, buckets, SFTP servers and databases."""
