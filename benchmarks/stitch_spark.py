"""Stitch on Apache Spark, beside the embedded engine and Splink's Spark backend: time, and shuffle bytes a record.

python benchmarks/stitch_spark.py [CASE...] [--records N,N] [--patience SECONDS] [--work DIR]

The cluster is the tests': two workers of one core on this machine, from tests/install-servers. Each size is run once,
and no time includes starting Spark. Splink is stopped after `--patience` seconds, and then tries no larger size.
"""

import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import polars as pl
from harness import ROOT, SEAMLINE, command_line, emptied, generated, measure, peer
from spark import TUNING, spent
from stitch import project_for

from seamline.stitch.report.quality import pairwise_accuracy
from seamline.stitch.step import stitch
from seamline_cli.common import open_project

sys.path.append(str(ROOT))
from tests.support.spark import running_cluster

DAY = date(2025, 1, 1)
WARM_UP_RECORDS = 10_000


def _inputs(options: Namespace) -> Iterator[Path]:
    return (generated(options.work, "make_people", int(records)) for records in options.records.split(","))


def _report(name: str, data: Path, people: pl.DataFrame, seconds: float, shuffled: int) -> None:
    labelled = pl.read_parquet(data, columns=["record_id", "true_id"]).join(people, on="record_id")
    score, records = pairwise_accuracy(labelled["person_id"], labelled["true_id"]), len(labelled)
    cost = f"{seconds:7.1f} s {shuffled / records:7,.0f} shuffle bytes a record"
    print(f"  {name:<24}{records:>10,} records {cost}  {score}", flush=True)


def _loaded(data: Path, work: Path) -> Path:
    project = project_for(data, work / "project")
    shutil.copy(data, project / f"drops/{DAY}.parquet")
    measure([*SEAMLINE, "run", "--day", str(DAY), "--through", "load"], cwd=project)
    return project


def _stitched(loaded: Path, engine: str) -> tuple[pl.DataFrame, float]:
    """The ids that an engine gives a copy of the project, and the seconds that the step takes."""
    project = shutil.copytree(loaded, emptied(loaded.with_name("copy")), dirs_exist_ok=True)
    (project / "seamline.yaml").write_text(f"{(loaded / 'seamline.yaml').read_text()}engine: {engine}\n")
    context, started = open_project(project, DAY), time.perf_counter()
    stitch(context)
    seconds, identities = time.perf_counter() - started, context.lake.table("identities").scan()
    return identities.select("person_id", record_id="record_key").sort("record_id").collect(), seconds


def seamline(options: Namespace) -> None:
    folder = emptied(options.work / "spark")
    with running_cluster(folder, TUNING) as cluster:
        # Starts the executors' Python, and compiles the kernels if they are not cached.
        warm_up = _loaded(generated(options.work, "make_people", WARM_UP_RECORDS), options.work)
        for engine in ("embedded", cluster.url):
            _stitched(warm_up, engine)
        for data in _inputs(options):
            project, before = _loaded(data, options.work), spent(folder)
            on_spark, spark_seconds = _stitched(project, cluster.url)
            embedded, seconds = _stitched(project, "embedded")
            assert on_spark.equals(embedded), "the engines give different ids"
            _report("Seamline on Spark", data, on_spark, spark_seconds, (spent(folder) - before)["shuffled"])
            _report("Seamline, embedded", data, embedded, seconds, 0)


def splink(options: Namespace) -> None:
    command = peer("splink_spark.py")
    for data in _inputs(options):
        folder = emptied(options.work / "splink")
        try:
            run = subprocess.run([*command, data, folder], cwd=folder, capture_output=True, timeout=options.patience)
        except subprocess.TimeoutExpired:
            print(f"  Splink on Spark had not finished {data.name} after {options.patience} s")
            return
        assert not run.returncode, run.stderr.decode()[-4000:]
        people = pl.read_parquet(folder / "people/*.parquet")
        _report("Splink on Spark, tuned", data, people, float(run.stdout.split()[-1]), spent(folder)["shuffled"])


def main() -> None:
    with command_line(__doc__, (seamline, splink), records="1000000,3000000", patience=360) as options:
        for case in options.cases:
            case(options)


if __name__ == "__main__":
    main()
