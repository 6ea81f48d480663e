"""The Airflow Dag of the project that SEAMLINE_PROJECT names; by default, the example."""

import os

from seamline_airflow.factory import make_dag
from seamline_example import PROJECT_FOLDER

dag = make_dag(os.environ.get("SEAMLINE_PROJECT") or PROJECT_FOLDER)
