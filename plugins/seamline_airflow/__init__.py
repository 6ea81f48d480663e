"""Seamline in Airflow. Importing this package imports nothing: Airflow does so while it discovers providers."""
