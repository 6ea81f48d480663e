"""The Airflow Dags of the project that SEAMLINE_PROJECT names; by default, the example."""

import os

from seamline_airflow.factory import make_dags
from seamline_example import PROJECT_FOLDER

dag, *others = make_dags(os.environ.get("SEAMLINE_PROJECT") or PROJECT_FOLDER)
