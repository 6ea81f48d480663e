"""Brings a project's Airflow up, says where it is, and keeps it up."""

import math
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests

from seamline.config.loader import load_project
from seamline.errors import ConfigError
from seamline_airflow.links import PREFIX
from seamline_cli.common import note, warn
from seamline_cli.scaffold import write_dag_file
from seamline_cli.up.home import HOST, Home
from seamline_cli.up.services import Services

_TICK_SECONDS = 0.5
_ANSWER_SECONDS = 30
_DAG_SECONDS = 120


def serve_project(folder: Path, port: int) -> None:
    root = load_project(folder).root.resolve()
    home = Home(root)
    with suppress(KeyboardInterrupt), home.claim() as lock:
        port, password = _free_port(port), home.logins()["admin"]
        if written := write_dag_file(root):
            note(f"Wrote {written}, since the project had no Dag file.")
        services, url = Services(home, port, lock), f"http://{HOST}:{port}"
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        with services.running():
            note(f"Starting Airflow. Its state and logs are in {home.folder}")
            _wait(services, lambda: _is_healthy(url))
            _wait(services, lambda: _has_read_dags(url, password), _DAG_SECONDS)
            print(f"Airflow:  {url}\nPages:    {url}{PREFIX}/\nUsername: admin\nPassword: {password}", flush=True)
            note("A new Dag is paused until you switch it on. Ctrl-C stops Airflow.")
            _wait(services, lambda: False)
    note("Airflow has stopped.")


def _free_port(port: int) -> int:
    try:
        with socket.create_server((HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise ConfigError(f"cannot listen on {HOST}:{port}: {error.strerror}", "Choose another with --port.") from None


def _wait(services: Services, is_done: Callable[[], bool], seconds: float = math.inf) -> None:
    limit = time.monotonic() + seconds
    while time.monotonic() < limit:
        with suppress(requests.RequestException):
            if is_done():
                return
        services.revive()
        time.sleep(_TICK_SECONDS)


def _is_healthy(url: str) -> bool:
    health = _ask("GET", f"{url}/api/v2/monitor/health")
    return all(health[name]["status"] == "healthy" for name in ("scheduler", "triggerer", "dag_processor"))


def _has_read_dags(url: str, password: str) -> bool:
    token = _ask("POST", f"{url}/auth/token", json={"username": "admin", "password": password})["access_token"]
    login = {"Authorization": f"Bearer {token}"}
    faulty = _ask("GET", f"{url}/api/v2/importErrors", headers=login)["import_errors"]
    for file in faulty:
        warn(f"Airflow cannot import dags/{file['filename']}. Its home page says why.")
    return bool(faulty or _ask("GET", f"{url}/api/v2/dags", headers=login)["dags"])


def _ask(method: str, url: str, **request: Any) -> Any:
    with requests.Session() as session:
        session.trust_env = False  # No proxy can reach loopback.
        response = session.request(method, url, timeout=_ANSWER_SECONDS, **request)
    response.raise_for_status()
    return response.json()
