"""Seamline's engine. It never imports Airflow."""
