"""Credentials from Airflow connections. Airflow is imported only once a connection is asked for."""


class AirflowConnections:
    pass
