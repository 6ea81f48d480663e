"""Starts and drives an Airflow that lives in the demo's folder and knows nothing of the user's own."""

import os
import runpy
import select
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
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
        """Run the Dag for a day, and return whether it succeeded."""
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
    """Start Airflow in a process of its own. This returns at once, while it makes its SQLite database."""
    home = Home(folder)
    command = [sys.executable, "-P", "-m", __name__, str(folder / "dags/seamline_dag.py")]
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


def _run_days(dag_file: str) -> None:
    """In that process, run the Dag for each day named on stdin, and answer with the run's state."""
    # Airflow logs to stdout, so that joins stderr in the log, and the answers keep the pipe to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    from airflow.utils.db import initdb

    initdb()
    dag = runpy.run_path(dag_file)["dag"]
    for line in sys.stdin:
        day = date.fromisoformat(line.strip())
        run = dag.test(logical_date=datetime.combine(day, time(), UTC), run_conf={"day": str(day)})
        print(str(run.state), file=answers, flush=True)


if __name__ == "__main__":
    _run_days(sys.argv[1])
