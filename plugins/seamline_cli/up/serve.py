"""Brings a project's Airflow up, says where it is, and keeps it up."""

import signal
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests

from seamline.config.loader import load_project
from seamline.errors import ConfigError
from seamline_airflow.links import PREFIX
from seamline_cli.common import note
from seamline_cli.scaffold import write_dag_file
from seamline_cli.up.home import HOST, Home
from seamline_cli.up.services import Services

_TICK_SECONDS = 0.5
_ANSWER_SECONDS = 30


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
            while not _is_ready(url, password):
                services.revive()
                time.sleep(_TICK_SECONDS)
            print(f"Airflow:  {url}\nPages:    {url}{PREFIX}/\nUsername: admin\nPassword: {password}", flush=True)
            note("A new Dag is paused until you switch it on. Ctrl-C stops Airflow.")
            while True:
                services.revive()
                time.sleep(_TICK_SECONDS)
    note("Airflow has stopped.")


def _free_port(port: int) -> int:
    try:
        with socket.create_server((HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise ConfigError(f"cannot listen on {HOST}:{port}: {error.strerror}", "Choose another with --port.") from None


def _is_ready(url: str, password: str) -> bool:
    """Whether every service has had a heartbeat, and the Dag file has been read."""
    with requests.Session() as session, suppress(requests.RequestException):
        session.trust_env = False  # No proxy can reach loopback.

        def ask(method: str, path: str, body: object = None) -> Any:
            response = session.request(method, url + path, json=body, timeout=_ANSWER_SECONDS)
            response.raise_for_status()
            return response.json()

        health = ask("GET", "/api/v2/monitor/health")
        if any(health[name]["status"] != "healthy" for name in ("scheduler", "triggerer", "dag_processor")):
            return False
        token = ask("POST", "/auth/token", {"username": "admin", "password": password})["access_token"]
        session.headers["Authorization"] = f"Bearer {token}"
        faulty = ask("GET", "/api/v2/importErrors")["import_errors"]
        for file in faulty:
            note(f"warning: Airflow cannot import dags/{file['filename']}. Its home page says why.")
        return bool(faulty or ask("GET", "/api/v2/dags")["dags"])
    return False
