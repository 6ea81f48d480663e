"""What an export has delivered, from the lake's records. The destination is never asked."""

import json
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from seamline.config.project import Project
from seamline.context import Context
from seamline.export.history.records import Records
from seamline.status.steps import READS_AT_ONCE, State, StepStatus

_NOTES = {"held": "held back", "waiting": "not sent yet", "running": "sending", "off": "not due"}


@dataclass(frozen=True)
class Sent:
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
    sent: Sent | None
    trend: list[int]
    """The rows sent on each of the days up to this one."""


def deliveries(context: Context, name: str, days: Sequence[date]) -> list[Sent]:
    """The latest attempt of each of these days that has one."""
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        found = zip(days, pool.map(Records(context, name).delivery, days), strict=True)
    return [
        Sent(day, each.number, each.place, datetime.fromisoformat(each.sent) if each.sent else None, each.rows)
        for day, each in found
        if each
    ]


def delivery_days(context: Context, name: str) -> list[date]:
    """Newest first."""
    names = (path.rpartition("/")[2] for path in Records(context, name).paths("days") if path.endswith(".json"))
    return sorted((date.fromisoformat(name.removesuffix(".json")) for name in names), reverse=True)


def export_status(project: Project, status: StepStatus, days: Sequence[date], attempts: Sequence[Sent]) -> ExportStatus:
    export = project.exports[status.step.name]
    sent = next((each for each in attempts if each.at and each.day == days[-1]), None)
    state = status.state if sent or export.is_due(days[-1]) else "off"
    note = ("delivered" if sent else "nothing to send") if state == "done" else _NOTES.get(state, state)
    return ExportStatus(status.step.name, export.destination, state, note, sent, rows_by_day(days, attempts))


def rows_by_day(days: Sequence[date], attempts: Iterable[Sent]) -> list[int]:
    rows = {each.day: each.rows for each in attempts}
    return [rows.get(day, 0) for day in days]


def manifests(context: Context, name: str, day: date, *, with_values: bool) -> list[dict[str, Any]]:
    """A partitioned export's paths hold customers' values, and are left out unless `with_values`."""
    export = context.project.exports[name]
    shows_paths = with_values or not (export.path and export.layout.partition_columns)
    found = []
    for path, text in (Records(context, name).read(f"manifests/{day}") or {}).items():
        manifest = {"path": path, **json.loads(text)}
        if not shows_paths:
            parts = [{key: part[key] for key in ("table", "rows", "bytes", "sha256")} for part in manifest["parts"]]
            manifest["parts"] = parts
        found.append(manifest)
    return found
