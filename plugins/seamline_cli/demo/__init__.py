"""The demo: the example project, two nights of drops, and a private Airflow to run them."""
