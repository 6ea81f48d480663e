"""The Airflow Dags of the project that SEAMLINE_PROJECT names."""
