"""A whole Airflow for one project, on loopback and SQLite."""
