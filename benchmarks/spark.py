"""The example retailer's first two nights on Apache Spark, beside the embedded engine: what each step costs.

python benchmarks/spark.py [--records N,N] [--work DIR]

A record is a customer record; there are one and a half orders for each. The second night changes 1% of them. The
cluster is the tests': two workers of one core on this machine. Each size is run once, and no time includes starting
Spark. stitch_spark.py puts Splink's Spark backend beside Stitch.
"""

import json
import shutil
import sys
import time
from argparse import Namespace
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path

from harness import ROOT, command_line, emptied

from seamline.errors import SeamlineError
from seamline.runner.walk import run_day
from seamline_cli.common import open_project
from seamline_cli.demo.example import make_drops
from seamline_example import PROJECT_FOLDER

sys.path.append(str(ROOT))
from tests.support.spark import running_cluster

DAYS = [date(2025, 1, 1), date(2025, 1, 2)]
TUNING = {"spark.executor.memory": "2g", "spark.sql.shuffle.partitions": 4}
_WARM_UP_RECORDS = 2_000
_LAKE = json.dumps({"format": 1, "secret": "5e" * 32})
"""With one secret, both engines give the same ids."""


def spent(spark_folder: Path) -> Counter[str]:
    """By Spark's event log, what all tasks so far have `shuffled`, in bytes, and their time in `task_seconds`."""
    time.sleep(0.5)  # The log is written a moment after a job ends.
    lines = (line for log in (spark_folder / "events").glob("[!.]*") for line in log.read_bytes().split(b"\n")[:-1])
    ends = (json.loads(line) for line in lines if b'"SparkListenerTaskEnd"' in line[:40])
    tasks = [end["Task Metrics"] for end in ends if "Task Metrics" in end]
    return Counter(
        shuffled=sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks),
        task_seconds=sum(task["Executor Run Time"] for task in tasks) / 1000,
    )


def _project(work: Path, records: int, engine: str) -> Path:
    """The example without its reviews and events, and with an empty lake."""
    root, example = work / f"retailer-{records}", (PROJECT_FOLDER / "seamline.yaml").read_text()
    shutil.copytree(PROJECT_FOLDER / "sql/segments", root / "sql/segments", dirs_exist_ok=True)
    left_out = (("\n  shop:", "\nfeeds:"), ("\n  reviews:", "\ndestinations:"))
    for start, end in left_out:
        example = example[: example.index(start)] + example[example.index(end) :]
    (root / "seamline.yaml").write_text(f"{example}\nengine: {engine}\n")
    make_drops(root, DAYS, records)
    emptied(root / "out")
    emptied(root / ".seamline")
    (emptied(root / "lake") / "lake.json").write_text(_LAKE)
    return root


def _night(root: Path, day: date, spark_folder: Path) -> dict[str, Counter[str]]:
    """What each kind of step cost."""
    costs: dict[str, Counter[str]] = defaultdict(Counter)
    before, started = spent(spark_folder), time.perf_counter()
    for finished in run_day(open_project(root, day), "export"):
        if isinstance(finished.result, SeamlineError):
            raise finished.result
        seconds, now = time.perf_counter() - started, spent(spark_folder)
        for name in ("whole night", finished.step.kind):
            costs[name].update(now - before, seconds=seconds)
        before, started = now, time.perf_counter()
    return costs


def _nights(work: Path, records: int, engine: str) -> tuple[list[dict[str, Counter[str]]], dict[Path, bytes]]:
    root = _project(work, records, engine)
    costs = [_night(root, day, work / "spark") for day in DAYS]
    return costs, {path: path.read_bytes() for path in root.glob("out/*/*.json")}


def nights(options: Namespace) -> None:
    with running_cluster(emptied(options.work / "spark"), TUNING) as cluster:
        # Starts the executors' Python, and compiles the kernels if they are not cached.
        for engine in ("embedded", cluster.url):
            _night(_project(options.work, _WARM_UP_RECORDS, engine), DAYS[0], options.work / "spark")
        for records in map(int, options.records.split(",")):
            embedded, manifests = _nights(options.work, records, "embedded")
            on_spark, same_manifests = _nights(options.work, records, cluster.url)
            assert manifests, "nothing was exported"
            assert manifests == same_manifests, "the engines exported different files"
            for number, (here, there) in enumerate(zip(embedded, on_spark, strict=True), 1):
                print(f"Night {number} of {records:,} records")
                print(f"  {'':<12}{'Embedded':>10}{'Spark':>10}{'Task µs a record':>18}{'Shuffle bytes a record':>24}")
                for step, cost in sorted(there.items(), key=lambda item: item[0] == "whole night"):
                    each = f"{cost['task_seconds'] * 1e6 / records:18,.1f}{cost['shuffled'] / records:24,.0f}"
                    print(f"  {step:<12}{here[step]['seconds']:8.1f} s{cost['seconds']:8.1f} s{each}", flush=True)


if __name__ == "__main__":
    with command_line(__doc__, [nights], records="1000000,3000000") as chosen:
        nights(chosen)
