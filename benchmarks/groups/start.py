"""Start-up: the quick commands, and parsing the Dag."""

import subprocess
import sys

from harness import ROOT, SEAMLINE, Timing, measure, median

from groups.bench import USUAL, Bench
from seamline_example import PROJECT_FOLDER

_COMMANDS = {"seamline --help": ["--help"], "seamline check": ["check", "--project", PROJECT_FOLDER]}
_PARSE_DAG = """
import runpy, sys, time
from airflow.sdk import DAG, BaseOperator, BaseSensorOperator
started, cpu_before = time.perf_counter(), time.process_time()
runpy.run_path(sys.argv[1])
print(time.perf_counter() - started, time.process_time() - cpu_before)
"""


def start(bench: Bench) -> None:
    for feature, words in _COMMANDS.items():
        timing = median([measure([*SEAMLINE, *words]) for _ in range(5)])
        bench.record(feature, "", "The example", USUAL, (timing, None))
    parse = [sys.executable, "-c", _PARSE_DAG, ROOT / "dags/seamline_dags.py"]
    printed = subprocess.check_output(parse, env={"AIRFLOW_HOME": str(bench.folder("start"))})
    timing = Timing(*map(float, printed.split()), 0)
    bench.record("Parse the Dag, once Airflow is imported", "", "The example", USUAL, (timing, None))
