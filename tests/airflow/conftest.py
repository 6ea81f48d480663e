import json
import os
import subprocess
import sys
from textwrap import dedent

import pytest

from tests.support.loopback import PATIENCE

_PRELUDE = """
import json, runpy, sys
from datetime import datetime

def answer(value):
    with open(sys.argv[1], "w") as file:
        json.dump(value, file)

def run(dag_file, moment, **conf):
    dag = runpy.run_path(dag_file)["dag"]
    run = dag.test(logical_date=moment and datetime.fromisoformat(moment), run_conf=conf)
    return {task.task_id: f"{task.state} {task.try_number}" for task in run.get_task_instances()}
"""


@pytest.fixture(scope="session")
def airflow_database(tmp_path_factory):
    home = tmp_path_factory.mktemp("migrated")
    environment = os.environ | {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], env=environment, check=True, capture_output=True)
    return (home / "airflow.db").read_bytes()


@pytest.fixture
def in_airflow(workspace, airflow_database):
    """Runs a script in a fresh Airflow whose Dags are in `dags/`; returns what it answered, and the log."""
    home = workspace.write("airflow/airflow.db", airflow_database).parent

    def run(script):
        environment = os.environ | {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGS_FOLDER": str(workspace.root / "dags"),
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(PATIENCE),
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": str(PATIENCE),
        }
        file = workspace.write("airflow/script.py", _PRELUDE + dedent(script))
        command = [sys.executable, "-P", file, home / "answer.json"]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == 0, done.stdout[-5000:]
        return json.loads((home / "answer.json").read_text()), done.stdout

    return run
