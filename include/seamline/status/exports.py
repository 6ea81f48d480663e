"""What an export has delivered, from the lake's records. The destination is never asked."""

import json
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from seamline.config.project import Project
from seamline.context import Context
from seamline.export.history.log import ExportLog
from seamline.status.problems import READS_AT_ONCE, State, StepStatus

_NOTES = {"held": "held back", "waiting": "not sent yet", "running": "sending", "off": "not due"}


@dataclass(frozen=True)
class DaySent:
    """What an export sent on one day."""

    day: date
    number: int
    """1, then one more for each redelivery."""
    place: str
    at: datetime | None
    """None if it is unfinished."""
    rows: int


@dataclass(frozen=True)
class ExportStatus:
    name: str
    destination: str
    state: State
    note: str
    """The state in a word or two."""
    sent: DaySent | None
    trend: list[int]
    """The rows sent on each of the days up to this one."""


def deliveries(context: Context, name: str, days: Sequence[date]) -> list[DaySent]:
    """The latest attempt of each of these days that has one."""
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        found = zip(days, pool.map(ExportLog(context, name).attempt, days), strict=True)
    return [
        DaySent(day, each.number, each.place, datetime.fromisoformat(each.sent) if each.sent else None, each.rows)
        for day, each in found
        if each
    ]


def delivery_days(context: Context, name: str) -> list[date]:
    """The days that an export has attempted, newest first."""
    return sorted(map(date.fromisoformat, ExportLog(context, name).names("days")), reverse=True)


def export_status(
    project: Project, status: StepStatus, days: Sequence[date], attempts: Sequence[DaySent]
) -> ExportStatus:
    export = project.exports[status.step.name]
    sent = next((each for each in attempts if each.at and each.day == days[-1]), None)
    state = status.state if sent or export.is_due(days[-1]) else "off"
    note = ("delivered" if sent else "nothing to send") if state == "done" else _NOTES.get(state, state)
    return ExportStatus(status.step.name, export.destination, state, note, sent, rows_by_day(days, attempts))


def rows_by_day(days: Sequence[date], attempts: Iterable[DaySent]) -> list[int]:
    rows = {each.day: each.rows for each in attempts}
    return [rows.get(day, 0) for day in days]


def manifests(context: Context, name: str, day: date, *, with_values: bool) -> list[dict[str, Any]]:
    """A day's manifests. A partitioned export's paths hold customers' values, so they need `with_values`."""
    export = context.project.exports[name]
    shows_paths = with_values or not (export.path and export.layout.partition_columns)
    found = []
    for path, text in (ExportLog(context, name).read(f"manifests/{day}") or {}).items():
        manifest = {"path": path, **json.loads(text)}
        if not shows_paths:
            parts = [{key: part[key] for key in ("table", "rows", "bytes", "sha256")} for part in manifest["parts"]]
            manifest["parts"] = parts
        found.append(manifest)
    return found
