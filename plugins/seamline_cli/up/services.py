"""Starts Airflow's services, watches them, and stops them."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from seamline.errors import TransientError
from seamline_cli.common import note, warn
from seamline_cli.up import keeper
from seamline_cli.up.home import Home

# The log servers listen on every interface, whatever the settings. The UI reads the logs from the folder.
_SERVICES = {
    "api-server": ["api-server"],
    "scheduler": ["scheduler", "--skip-serve-logs"],
    "dag-processor": ["dag-processor"],
    "triggerer": ["triggerer", "--skip-serve-logs"],
}
_MOST_DEATHS, _WITHIN_SECONDS = 3, 600


class Services:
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
