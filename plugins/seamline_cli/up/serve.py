"""Brings a project's Airflow up, says where it is, and keeps it up."""

import math
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import requests

from seamline.config.loader import load_project
from seamline.errors import ConfigError, TransientError
from seamline_airflow.names import PREFIX
from seamline_cli.common import note, warn
from seamline_cli.scaffold import write_dag_file
from seamline_cli.up import keeper
from seamline_cli.up.home import HOST, Home

# The log servers listen on every interface, whatever the settings. The UI reads the logs from the folder.
_SERVICES = {
    "api-server": ["api-server"],
    "scheduler": ["scheduler", "--skip-serve-logs"],
    "dag-processor": ["dag-processor"],
    "triggerer": ["triggerer", "--skip-serve-logs"],
}
_MOST_DEATHS, _WITHIN_SECONDS = 3, 600
_TICK_SECONDS = 0.5
_ANSWER_SECONDS = 30
_DAG_SECONDS = 120


class Services:
    """Starts Airflow's services, watches them, and stops them."""

    def __init__(self, home: Home, port: int, lock: int) -> None:
        self._home, self._environment, self._lock = home, home.serving_environment(port), lock
        self._keepers: dict[str, subprocess.Popen[bytes]] = {}
        self._deaths: dict[str, list[float]] = {name: [] for name in _SERVICES}

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            self._migrate()
            for name, arguments in _SERVICES.items():
                self._start(name, arguments)
            yield
        finally:
            self._stop(*self._keepers)

    def revive(self) -> None:
        """Start again any that has died, unless it keeps dying."""
        for name, arguments in _SERVICES.items():
            if (code := self._keepers[name].poll()) is None:
                continue
            now = time.monotonic()
            self._deaths[name] = [*(then for then in self._deaths[name] if now - then < _WITHIN_SECONDS), now]
            if len(self._deaths[name]) >= _MOST_DEATHS:
                raise TransientError(f"Airflow's {name} keeps stopping", f"Its log is {self._log(name)}.")
            warn(f"Airflow's {name} stopped (exit code {code}); restarting it. Its log is {self._log(name)}.")
            self._stop(name)
            self._start(name, arguments)

    def _migrate(self) -> None:
        stamp, current = self._home.folder / "migrated", version("apache-airflow-core")
        if self._home.database.exists() and stamp.exists() and stamp.read_text() == current:
            return
        note("Preparing Airflow's database")
        stamp.unlink(missing_ok=True)
        if self._start("migrate", ["db", "migrate"]).wait():
            raise TransientError("Airflow could not prepare its database", f"Its log is {self._log('migrate')}.")
        self._stop("migrate")
        stamp.write_text(current)

    def _start(self, name: str, arguments: list[str]) -> "subprocess.Popen[bytes]":
        # -P, or the project's own `airflow/` folder would be imported.
        python = [sys.executable, "-P", "-m"]
        with self._log(name).open("ab") as log:
            self._keepers[name] = subprocess.Popen(
                [*python, keeper.__name__, *python, "airflow", *arguments],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[self._lock],
                start_new_session=True,
            )
        return self._keepers[name]

    def _stop(self, *names: str) -> None:
        stopping = [self._keepers.pop(name) for name in names]
        for process in stopping:
            assert process.stdin
            process.stdin.close()
        for process in stopping:
            process.wait()
            keeper.end_session(process.pid)  # In case the keeper itself was killed.

    def _log(self, name: str) -> Path:
        return self._home.folder / f"{name}.log"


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
    health = _request("GET", f"{url}/api/v2/monitor/health")
    return all(health[name]["status"] == "healthy" for name in ("scheduler", "triggerer", "dag_processor"))


def _has_read_dags(url: str, password: str) -> bool:
    token = _request("POST", f"{url}/auth/token", json={"username": "admin", "password": password})["access_token"]
    login = {"Authorization": f"Bearer {token}"}
    faulty = _request("GET", f"{url}/api/v2/importErrors", headers=login)["import_errors"]
    for file in faulty:
        warn(f"Airflow cannot import dags/{file['filename']}. Its home page says why.")
    return bool(faulty or _request("GET", f"{url}/api/v2/dags", headers=login)["dags"])


def _request(method: str, url: str, **request: Any) -> Any:
    with requests.Session() as session:
        session.trust_env = False  # No proxy can reach loopback.
        response = session.request(method, url, timeout=_ANSWER_SECONDS, **request)
    response.raise_for_status()
    return response.json()
