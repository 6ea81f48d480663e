"""Starts and drives an Airflow that lives in the demo's folder and knows nothing of the user's own."""

import os
import select
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from seamline_cli.up.home import Home

LOG_FILE = "airflow/demo.log"
_TICK_SECONDS = 0.3


class PrivateAirflow:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdin
        assert process.stdout
        self._days, self._answers = process.stdin, process.stdout

    def run_day(self, day: date, on_tick: Callable[[], None]) -> bool:
        """Whether the Dag's run succeeded."""
        try:
            os.write(self._days.fileno(), f"{day}\n".encode())
        except BrokenPipeError:
            return False
        while not select.select([self._answers], [], [], _TICK_SECONDS)[0]:
            on_tick()
        on_tick()
        return self._answers.readline().strip() == "success"


@contextmanager
def start_airflow(folder: Path) -> Iterator[PrivateAirflow]:
    """Returns at once; Airflow makes its SQLite database meanwhile."""
    home = Home(folder)
    command = [sys.executable, "-P", "-m", "seamline_cli.demo.scheduler", str(folder / "dags/seamline_dag.py")]
    pipe = subprocess.PIPE
    with (
        home.claim(),
        (folder / LOG_FILE).open("w") as log,
        subprocess.Popen(command, env=home.environment(), stdin=pipe, stdout=pipe, stderr=log, text=True) as process,
    ):
        try:
            yield PrivateAirflow(process)
        except BaseException:
            process.kill()
            raise
