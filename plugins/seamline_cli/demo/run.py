"""Runs the demo, showing each step as Airflow finishes it, and sums it up from its lake."""

import os
import runpy
import select
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
from rich.console import Console
from rich.markup import escape

from seamline.config.plan import make_plan
from seamline.context import Context
from seamline.errors import DataError
from seamline.lake import Lake
from seamline.lake.ledger import read_ledger
from seamline.stitch.report.quality import pairwise_accuracy
from seamline_cli.common import open_project
from seamline_cli.demo.example import TRUTH_FILE, make_drops, make_project, post_events, review_site, served
from seamline_cli.up.home import Home

_LOG_FILE = "airflow/demo.log"
_TICK_SECONDS = 0.3


def run_demo(folder: Path, records: int) -> None:
    started, console = time.monotonic(), Console(stderr=True, highlight=False, soft_wrap=True)
    days = make_project(folder)
    root = folder.resolve()
    with review_site(root) as reviews, _start_airflow(root) as airflow:
        console.print(f"Making a retailer with {records:,} customer records in [bold]{escape(str(folder))}[/]")
        with console.status("Writing and encrypting two nights of drops"):
            make_drops(root, days, records)
        for day in days:
            console.print(f"\n[bold]{day}[/] in Airflow")
            reviews.extend(served(root, day, "reviews"))
            with console.status("Posting the web shop's events to `seamline serve`"):
                post_events(root, served(root, day, "events"))
            with console.status("Running the Dag"):
                if not _run_day(airflow, open_project(root, day), console):
                    raise DataError(f"the Dag's run for {day} failed", f"Airflow's log is {folder / _LOG_FILE}.")
    console.print()
    print(_summary(open_project(root, days[-1]), days, folder, time.monotonic() - started))


def _summary(context: Context, days: list[date], folder: Path, seconds: float) -> str:
    lake, root = context.lake, context.project.root
    deliveries = [delivery for feed in context.project.feeds for delivery in read_ledger(lake.table(feed))]
    encrypted = sum(bool(delivery.parsed.pgp_key) for delivery in deliveries)
    read, rejected = (sum(getattr(each.parsed, count) for each in deliveries) for count in ("read", "rejected"))
    people = lake.table("identities").scan().collect()
    labelled = people.join(pl.read_parquet(root / TRUTH_FILE, glob=False), on=["source_table", "record_key"])
    accuracy = pairwise_accuracy(labelled["person_id"], labelled["true_id"])
    exports = [path for path in sorted((root / "out" / str(days[-1])).glob("*")) if not path.name.startswith("_")]
    facts = {
        "Files": f"{len(deliveries)}, of which {encrypted} were encrypted",
        "Rows": f"{read:,} read, {rejected:,} rejected",
        "People": f"{people.height:,} records → {people['person_id'].n_unique():,} people",
        "Accuracy": f"F1 {accuracy.f1:.3f} (precision {accuracy.precision:.3f}, recall {accuracy.recall:.3f}), "
        "pairwise against the generator's truth for the three customer lists",
        **({"Web": _web(lake)} if context.project.events else {}),
        "Exports": f"\n{'':12}".join(str(folder / path.relative_to(root)) for path in exports),
    }
    listed = "".join(f"  {name:<10}{fact}\n" for name, fact in facts.items())
    commands = "\n  ".join(_suggestions(folder, days[-1]))
    return f"Two days ran through Airflow in {seconds:.0f} s.\n{listed}\nTry next:\n  {commands}"


def _web(lake: Lake) -> str:
    revenue = pl.col("linear_revenue").sum().cast(pl.Float64)
    channels = lake.table("attribution").scan().group_by("channel").agg(share=revenue)
    best = channels.with_columns(pl.col("share") / pl.sum("share")).sort("share", descending=True).head(3).collect()
    shares = ", ".join(f"{channel} {share:.0%}" for channel, share in best.rows())
    return f"{lake.table('events').rows:,} events → {lake.table('touches').rows:,} visits; revenue by channel: {shares}"


def _suggestions(folder: Path, day: date) -> list[str]:
    activate = str(Path(sys.executable).with_name("activate"))
    return [
        *([] if shutil.which("seamline") else [f". {shlex.quote(activate)}"]),
        f"cd {shlex.quote(str(folder))}",
        'seamline sql "SELECT given_name, surname, email, lifetime_value FROM customer_360 LIMIT 5"',
        'seamline sql "SELECT channel, sum(first_touch_revenue), sum(last_touch_revenue) FROM attribution GROUP BY 1"',
        f"seamline run --day {day} --dry-run   # after editing sql/segments/win_back.sql",
        "seamline up   # these runs, and the pages, in Airflow's UI",
        "seamline init ../my-project",
    ]


@contextmanager
def _start_airflow(folder: Path) -> Iterator["subprocess.Popen[str]"]:
    """Start an Airflow in the demo's folder. This returns at once, while it makes its SQLite database."""
    home = Home(folder)
    command = [sys.executable, "-P", "-m", __name__, str(folder / "dags/seamline_dag.py")]
    pipe = subprocess.PIPE
    with (
        home.claim(),
        (folder / _LOG_FILE).open("w") as log,
        subprocess.Popen(command, env=home.environment(), stdin=pipe, stdout=pipe, stderr=log, text=True) as process,
    ):
        try:
            yield process
        except BaseException:
            process.kill()
            raise


def _run_day(airflow: "subprocess.Popen[str]", context: Context, console: Console) -> bool:
    """Have Airflow run the context's day, show each step as it finishes, and return whether the run succeeded."""
    assert airflow.stdin
    assert airflow.stdout
    runs, since = context.lake.runs, datetime.now(UTC).isoformat()
    unfinished = [step for step in make_plan(context.project) if step.kind != "wait"]
    try:
        os.write(airflow.stdin.fileno(), f"{context.day}\n".encode())
    except BrokenPipeError:
        return False
    while True:
        has_ended = select.select([airflow.stdout], [], [], _TICK_SECONDS)[0]
        for step in list(unfinished):
            if (record := runs.read(context.day, step.id)) and record.finished >= since:
                unfinished.remove(step)
                mark = "[green]✓[/]" if record.succeeded else "[red]✗[/]"
                console.print(f"  {mark} {step.kind:<12}{step.name:<17}[dim]{escape(record.summary)}[/]")
        if has_ended:
            return airflow.stdout.readline().strip() == "success"


def _run_days(dag_file: str) -> None:
    """In Airflow's process, run the Dag for each day named on stdin, and answer with the run's state."""
    # Airflow logs to stdout, so that joins stderr in the log, and the answers keep the pipe to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    from airflow.utils.db import initdb

    initdb()
    dag = runpy.run_path(dag_file)["dag"]
    for line in sys.stdin:
        day = date.fromisoformat(line.strip())
        run = dag.test(logical_date=datetime(day.year, day.month, day.day, tzinfo=UTC), run_conf={"day": str(day)})
        print(str(run.state), file=answers, flush=True)


if __name__ == "__main__":
    _run_days(sys.argv[1])
