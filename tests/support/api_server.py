"""Airflow's API server alone, under a base URL, and a headless browser for its pages."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import requests
from playwright.sync_api import sync_playwright

from tests.support.live import Airflow
from tests.support.loopback import PATIENCE, reserved_port

_ROLES = {"admin": "admin", "user": "user", "viewer": "viewer", "clerk": "user"}
_AUTH_MANAGER = '''
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class ByDag(SimpleAuthManager):
    """The clerk has rights only to couriers' own Dags."""

    def is_authorized_dag(self, *, user, details=None, **rest):
        if user.username == "clerk" and details and "_courier_" not in (details.id or ""):
            return False
        return super().is_authorized_dag(user=user, details=details, **rest)
'''
_DAG_FILE = "from seamline_airflow.factory import make_dags\ndag, *others = make_dags({!r})\n"
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def api_server(home, projects, **variables):
    """Its `read_dags()` parses the projects again."""
    (home / "dags").mkdir()
    for project in projects:
        (home / f"dags/{project.name}.py").write_text(_DAG_FILE.format(str(project)))
    (home / "by_dag.py").write_text(_AUTH_MANAGER)
    logins = {name: secrets.token_hex() for name in _ROLES}
    (home / "logins.json").write_text(json.dumps(logins))
    with reserved_port() as port, (home / "server.log").open("a") as log:
        airflow = Airflow(f"http://127.0.0.1:{port}/flow", logins, home)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
            "PYTHONPATH": str(home),
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(PATIENCE),
            "AIRFLOW__CORE__AUTH_MANAGER": "by_dag.ByDag",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(map(":".join, _ROLES.items())),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "logins.json"),
            "AIRFLOW__API__BASE_URL": airflow.url,
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
            **variables,
        }
        command, how = [sys.executable, "-P", "-m", "airflow"], {"env": environment, "stdout": log, "stderr": log}
        airflow.read_dags = lambda: subprocess.run([*command, "dags", "reserialize"], check=True, **how)
        subprocess.run([*command, "db", "migrate"], check=True, **how)
        airflow.read_dags()
        with subprocess.Popen([*command, "api-server", "--host", "127.0.0.1", "--port", str(port)], **how) as server:
            try:
                airflow.wait_for(lambda: _answers(airflow, server))
                yield airflow
            finally:
                server.kill()


def _answers(airflow, server):
    assert server.poll() is None, airflow.logs()
    with suppress(requests.ConnectionError):
        return airflow.session().get(f"{airflow.url}/api/v2/version", timeout=PATIENCE).ok


@contextmanager
def chromium():
    program = shutil.which("chromium-headless-shell")
    assert program, "run tests/install-servers"
    with sync_playwright() as playwright:
        arguments = [*_OFFLINE, "--disable-gpu", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=program, args=arguments, timeout=PATIENCE * 1000)
