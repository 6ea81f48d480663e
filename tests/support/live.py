"""A running Airflow, driven through its REST API."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote

import requests

from seamline_cli.up.home import Home
from tests.support.loopback import PATIENCE, reserved_port, wait_for


class Airflow:
    def __init__(self, url, logins, logs):
        self.url, self.logins, self._logs = url, logins, logs
        self._admin = None

    def session(self, role=None):
        """Anonymous, or logged in as `admin`, `op`, `user` or `viewer`. Its cookie `_token` also suits a browser."""
        session = requests.Session()
        session.trust_env = False
        # A kept connection can be closed by the server just as it is used again.
        session.headers["Connection"] = "close"
        if role:
            login = {"username": role, "password": self.logins[role]}
            token = session.post(f"{self.url}/auth/token", json=login, timeout=PATIENCE).json()["access_token"]
            session.headers["Authorization"] = f"Bearer {token}"
            session.cookies["_token"] = token
        return session

    def api(self, method, path, **body):
        self._admin = self._admin or self.session("admin")
        response = self._admin.request(method, f"{self.url}/api/v2/{path}", json=body or None, timeout=PATIENCE)
        assert response.ok, f"{response.status_code} {response.text}\n{self.logs()}"
        return response.json() if response.content else None

    def dag(self, dag_id):
        self.wait_for(lambda: dag_id in [dag["dag_id"] for dag in self.api("GET", "dags")["dags"]])
        return Dag(self, dag_id)

    def wait_for(self, condition):
        return wait_for(condition, self.logs)

    def logs(self):
        return "\n".join(f"== {log.name}\n{log.read_text()[-3000:]}" for log in self._logs.glob("*.log"))


class Dag:
    def __init__(self, airflow, dag_id):
        self.airflow, self.id = airflow, dag_id

    def unpause(self):
        self.airflow.api("PATCH", f"dags/{self.id}", is_paused=False)

    def trigger(self, **conf):
        return self.airflow.api("POST", f"dags/{self.id}/dagRuns", logical_date=None, conf=conf)["dag_run_id"]

    def backfill(self, first, last):
        """Airflow's own backfill, of whole days in UTC."""
        days = {"from_date": f"{first}T00:00:00Z", "to_date": f"{last}T23:59:59Z"}
        self.airflow.api("POST", "backfills", dag_id=self.id, **days)

    def runs(self, run_type):
        """The state of each `scheduled`, `manual` or `backfill` run, by its id."""
        runs = self.airflow.api("GET", f"dags/{self.id}/dagRuns?run_type={run_type}")["dag_runs"]
        return {run["dag_run_id"]: run["state"] for run in runs}

    def tasks(self, run):
        tasks = self.airflow.api("GET", f"{self.path_of(run)}/taskInstances?limit=100")["task_instances"]
        return {task["task_id"]: task["state"] for task in tasks}

    def finish(self, run):
        """The state that the run ends in."""

        def ending():
            state = self.airflow.api("GET", self.path_of(run))["state"]
            return state in ("success", "failed") and state

        return self.airflow.wait_for(ending)

    def clear(self, run, task):
        tasks = {"dag_run_id": run, "task_ids": [task], "include_downstream": True, "only_failed": False}
        self.airflow.api("POST", f"dags/{self.id}/clearTaskInstances", dry_run=False, **tasks)

    def answer(self, run, task, choice):
        """Wait for the task's question under Required Actions, and return it once it is answered."""
        self.airflow.wait_for(lambda: self.tasks(run)[task] == "awaiting_input")
        path = f"{self.path_of(run)}/taskInstances/{task}/-1/hitlDetails"
        question = self.airflow.api("GET", path)
        self.airflow.api("PATCH", path, chosen_options=[choice])
        return question

    def path_of(self, run):
        return f"dags/{self.id}/dagRuns/{quote(run, safe='')}"


@contextmanager
def seamline_up(root, **variables):
    """`seamline up` in the project at `root`, once its Dags are read. Its `process` writes stderr to `stderr`."""
    home, stderr = Home(root), root / "up.err"
    command = [sys.executable, "-P", "-m", "seamline_cli", "up", "--project", root, "--port"]
    how = {"env": os.environ | variables, "stdout": subprocess.PIPE, "text": True}
    with (
        reserved_port() as port,
        stderr.open("w") as errors,
        subprocess.Popen([*command, str(port)], stderr=errors, **how) as up,
    ):
        try:
            printed = [up.stdout.readline() for _ in range(4)]
            assert all(printed), stderr.read_text() + Airflow("", {}, home.folder).logs()
            told = dict(line.split() for line in printed)
            logins = json.loads(home.logins_file.read_text()) | {told["Username:"]: told["Password:"]}
            airflow = Airflow(told["Airflow:"], logins, home.folder)
            airflow.process, airflow.stderr = up, stderr
            yield airflow
        finally:
            up.send_signal(signal.SIGINT)
