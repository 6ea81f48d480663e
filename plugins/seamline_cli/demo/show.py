"""Runs the demo, showing each step as Airflow finishes it."""

import time
from datetime import UTC, date, datetime
from pathlib import Path

from rich.console import Console
from rich.markup import escape

from seamline.config.plan import make_plan
from seamline.context import Context
from seamline.errors import DataError
from seamline_cli.common import open_project
from seamline_cli.demo.example import make_drops, make_project
from seamline_cli.demo.private_airflow import LOG_FILE, start_airflow
from seamline_cli.demo.servers import post_events, review_site, served
from seamline_cli.demo.summary import summary


def run_demo(folder: Path, records: int) -> None:
    started, console = time.monotonic(), Console(stderr=True, highlight=False, soft_wrap=True)
    days = make_project(folder)
    root = folder.resolve()
    with review_site(root) as reviews, start_airflow(root) as airflow:
        console.print(f"Making a retailer with {records:,} customer records in [bold]{escape(str(folder))}[/]")
        with console.status("Writing and encrypting two nights of drops"):
            make_drops(root, days, records)
        for day in days:
            console.print(f"\n[bold]{day}[/] in Airflow")
            reviews.extend(served(root, day, "reviews"))
            with console.status("Posting the web shop's events to `seamline serve`"):
                post_events(root, served(root, day, "events"))
            progress = _Progress(open_project(root, day), day, console)
            with console.status("Running the Dag"):
                if not airflow.run_day(day, progress.show_finished):
                    raise DataError(f"the Dag's run for {day} failed", f"Airflow's log is {folder / LOG_FILE}.")
    console.print()
    print(summary(open_project(root, days[-1]), days, folder, time.monotonic() - started))


class _Progress:
    def __init__(self, context: Context, day: date, console: Console) -> None:
        self._runs, self._day, self._console = context.lake.runs, day, console
        self._unfinished = [step for step in make_plan(context.project) if step.kind != "wait"]
        self._since = datetime.now(UTC).isoformat()

    def show_finished(self) -> None:
        for step in list(self._unfinished):
            record = self._runs.read(self._day, step.id)
            if record and record.finished >= self._since:
                self._unfinished.remove(step)
                mark = "[green]✓[/]" if record.succeeded else "[red]✗[/]"
                self._console.print(f"  {mark} {step.kind:<12}{step.name:<17}[dim]{escape(record.summary)}[/]")
