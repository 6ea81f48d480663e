"""What the lake says of a project, for Airflow's pages and `seamline status`. Nothing here writes to it."""
