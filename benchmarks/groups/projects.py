"""Small projects, and the ways to run them."""

import json
import os
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from deltalake import DeltaTable
from harness import SEAMLINE, Timing, measure

from groups.bench import check
from groups.bookings import COLUMNS, bookings
from seamline.config.plan import Kind, Stage, make_plan
from seamline.runner.steps import run_step
from seamline.runner.walk import run_day
from seamline_cli.common import open_project


def day(number: int) -> date:
    return date(2025, 1, 1) + timedelta(days=number - 1)


def write_project(root: Path, feed: dict[str, Any] | None = None, **settings: Any) -> Path:
    """By default it has one feed, `bookings`, of the files in drops/DAY/."""
    usual = {"courier": "office", "files": "{{day}}/*", "key": "booking_id", "columns": COLUMNS}
    feeds = {"bookings": {key: value for key, value in (usual | (feed or {})).items() if value}}
    project = {"name": "hotels", "couriers": {"office": {"url": "drops"}}, "feeds": feeds}
    (root / "seamline.yaml").write_text(json.dumps(project | settings))
    return root


def set_connection(name: str, fields: dict[str, Any]) -> None:
    os.environ[f"AIRFLOW_CONN_{name.upper()}"] = json.dumps(fields)


def drop_folder(root: Path, number: int) -> Path:
    folder = root / "drops" / str(day(number))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def load_bookings(root: Path, rows: int) -> Path:
    bookings(rows).write_parquet(drop_folder(root, 1) / "bookings.parquet")
    walk(write_project(root), 1, "load")
    return root


def command(root: Path, number: int, through: Stage = "export", **variables: str) -> Timing:
    return measure([*SEAMLINE, "run", "--day", str(day(number)), "--through", through], root, variables)


def walk(root: Path, number: int, through: Stage = "export") -> None:
    """The same in this process."""
    for finished in run_day(open_project(root, day(number)), through):
        if isinstance(finished.result, Exception):
            raise finished.result


def steps(root: Path, number: int, counted: str, *kinds: Kind) -> int:
    """Run the day's steps of these kinds, and give one of the last one's counts."""
    context = open_project(root, day(number))
    outcomes = [run_step(context, step) for step in make_plan(context.project) if step.kind in kinds]
    return outcomes[-1].counts[counted]


def check_table(table: Path, rows: int) -> None:
    check(table, DeltaTable(table).count(), rows)
