"""Start-up: the quick commands, parsing the Dag, and the demo with and without compiled kernels.

python benchmarks/start.py [--demo]
"""

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import ROOT, SEAMLINE, compare, measure

from seamline_example import PROJECT_FOLDER

PARSE_DAG = """
import runpy, sys, time
from airflow.sdk import DAG, BaseOperator, BaseSensorOperator
started = time.perf_counter()
runpy.run_path(sys.argv[1])
print(time.perf_counter() - started)
"""


def main(scratch: Path) -> None:
    commands = {"--help": ["--help"], "check, on the example": ["check", "--project", PROJECT_FOLDER]}
    compare("Commands", {name: partial(measure, [*SEAMLINE, *words]) for name, words in commands.items()}, 5)

    parse = [sys.executable, "-c", PARSE_DAG, ROOT / "dags/seamline_dags.py"]
    seconds = [float(subprocess.check_output(parse, env={"AIRFLOW_HOME": str(scratch)})) for _ in range(5)]
    print(f"Parsing the example's Dag, beyond Airflow's own import (median of 5): {statistics.median(seconds):.2f} s")

    if "--demo" in sys.argv:
        for name in ("first", "second"):
            timing = measure([*SEAMLINE, "demo", scratch / name], env={"NUMBA_CACHE_DIR": str(scratch / "kernels")})
            print(f"The {name} demo after installing: {timing}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
