"""A feed's files, rows and rejects. They come from its ledger: a step's record forgets them when a day is rerun."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Any, Literal

from seamline.config.project import Project
from seamline.lake import Lake
from seamline.lake.history import Refusal, read_refusal, rows_of
from seamline.lake.inbox import Inbox
from seamline.lake.ledger import Arrival, Delivery, Ledger
from seamline.privacy.messages import without_erased
from seamline.status.problems import State, Steps, StepStatus, read_steps, worst

FileState = Literal["loaded", "replaced", "undone", "not loaded"]
WAITING_FOR_FILES = "waiting for files"
REJECTS_A_PAGE = 20
_FAILED_DAYS = 5
_LONGEST_CELL = 500


@dataclass(frozen=True)
class File:
    id: int
    day: date
    """The day of the run that it is due in."""
    courier: str
    path: str
    size: int
    arrived: datetime
    state: FileState
    read: int = 0
    loaded: int = 0
    superseded: int = 0
    rejected: int = 0
    suppressed: int = 0
    warnings: list[str] = field(default_factory=list)
    refusal: Refusal | None = None
    """Set if it has too many bad rows to load."""

    @property
    def shows_rejects(self) -> bool:
        return bool(self.refusal or (self.rejected and self.state == "loaded"))


@dataclass(frozen=True)
class Volume:
    day: date
    read: int
    rejected: int


@dataclass(frozen=True)
class FeedStatus:
    name: str
    couriers: list[str]
    state: State
    note: str
    """The state in a word or two."""
    arrived: datetime | None
    files: int
    read: int | None
    """None, like `rejected`, while files have arrived that are not parsed."""
    loaded: int
    rejected: int | None
    table_rows: int
    """The table's rows now, whatever the day."""
    newest_day: date | None
    """The last day, up to this one, whose files have loaded."""
    trend: list[Volume]


@dataclass(frozen=True)
class Rejects:
    total: int
    """How many rejected rows the lake keeps."""
    reasons: list[tuple[str | None, str, int]]
    """Each column and reason with its rows, commonest first."""
    rows: list[dict[str, Any]]
    """One page of them."""


class FeedHistory:
    def __init__(self, project: Project, lake: Lake | None, name: str) -> None:
        self._project, self._lake, self._name = project, lake, name
        self._sources = project.feeds[name].sources
        table = lake.table(name) if lake else None
        self.table_rows = table.rows if table else 0
        self._ledger = Ledger.of(table) if table else Ledger()
        loaded = {(each.arrival.id, each.arrival.fetched) for each in self._ledger.deliveries}
        files = [self._loaded(each) for each in self._ledger.deliveries]
        if lake:
            for entry in Inbox(lake.store, name).read():
                refusal = read_refusal(lake.store, name, entry.run_day)
                waiting = [each for each in entry.arrivals if (each.id, each.fetched) not in loaded]
                paths = zip(waiting, without_erased(project, lake, [each.path for each in waiting]), strict=True)
                files += (replace(self._waiting(each, refusal), path=path) for each, path in paths)
        self.files = sorted(files, key=lambda file: (file.day, file.arrived, file.path), reverse=True)
        """The files, newest first."""

    def volumes(self, days: Sequence[date]) -> list[Volume]:
        read, rejected = Counter[date](), Counter[date]()
        for file in self.files:
            if file.state == "loaded":
                read[file.day] += file.read
                rejected[file.day] += file.rejected
        return [Volume(day, read[day], rejected[day]) for day in days]

    def status(self, days: Sequence[date], steps: Steps) -> FeedStatus:
        """The feed's status on the last of the days, given that day's `steps`."""
        day = days[-1]
        own = self._own(steps)
        state = worst(each.state for each in own)
        files = [file for file in self.files if file.day == day and file.state in ("loaded", "not loaded")]
        is_pending = any(file.state == "not loaded" and not file.refusal for file in files)
        parsed = next(each.counts for each in own if each.step.kind == "parse")

        def total(count: str) -> int | None:
            pending = parsed.get(count) if is_pending else 0
            return None if pending is None else pending + sum(int(getattr(file, count)) for file in files)

        at = next(each.step.kind for each in own if each.state == state)
        return FeedStatus(
            self._name,
            self._project.feeds[self._name].couriers,
            state,
            self._note(day, state, at, files),
            max((file.arrived for file in files), default=None),
            len(files),
            total("read"),
            sum(file.loaded for file in files),
            total("rejected"),
            self.table_rows,
            day if state == "done" and self._is_pulled(day) else self.newest_day(day),
            self.volumes(days),
        )

    def newest_day(self, until: date) -> date | None:
        return next((file.day for file in self.files if file.state == "loaded" and file.day <= until), None)

    def failures(self, today: date) -> list[tuple[date, StepStatus]]:
        """What has stopped the feed today, and on the latest days whose files are still not loaded."""
        days = [*dict.fromkeys([today, *(file.day for file in self.files if file.state == "not loaded")])]
        found = read_steps(self._project, self._lake, {day: {} for day in days[:_FAILED_DAYS]})
        return [(day, each) for day in found for each in self._own(found[day]) if each.state in ("failed", "held")]

    def rejects(self, file: File, page: int, *, with_values: bool) -> Rejects:
        """A page of a file's rejected rows. Their `cells` are customer data, and are left out unless `with_values`."""
        if refusal := file.refusal:
            shown = refusal.rows[page * REJECTS_A_PAGE :][:REJECTS_A_PAGE]
            return Rejects(len(refusal.rows), refusal.reasons, [_row(row, with_values=with_values) for row in shown])
        assert self._lake
        deliveries = [each for each in self._ledger.live if each.arrival.id == file.id]
        reasons = Counter[tuple[str | None, str]]()
        rows: list[dict[str, Any]] = []
        for frame in rows_of(self._lake.store, self._ledger, deliveries, "rejects"):
            wanted = frame.slice(max(0, page * REJECTS_A_PAGE - reasons.total()), REJECTS_A_PAGE - len(rows))
            rows += (_row(row, with_values=with_values) for row in wanted.to_dicts())
            counts = frame.group_by("column", "reason", maintain_order=True).len()
            reasons.update({(column, reason): count for column, reason, count in counts.rows()})
        return Rejects(reasons.total(), [(*reason, count) for reason, count in reasons.most_common()], rows)

    def _is_pulled(self, day: date) -> bool:
        """Whether all inputs are pulled on the day. If so, the feed is fresh even when they had nothing new."""
        couriers = self._project.couriers
        return all(
            couriers[each.courier].is_pulled and each.expects(day + timedelta(days=each.day_offset))
            for each in self._sources
        )

    def _own(self, steps: Steps) -> list[StepStatus]:
        return [each for step, each in steps.items() if step.stage == "load" and step.name == self._name]

    def _note(self, day: date, state: State, at: str, files: Sequence[File]) -> str:
        """The feed's state in a word or two. `at` is the kind of the step that is in that state."""
        if state == "done" and not files:
            is_due = any(each.expects(day + timedelta(days=each.day_offset)) for each in self._sources)
            return "nothing new" if is_due else "not due"
        if state == "missing":
            return "partly missing" if files else "went on without"
        if at == "wait" and state in ("failed", "running"):
            return "not arrived" if state == "failed" else WAITING_FOR_FILES
        waiting = "not loaded yet" if files else "not started"
        return {"done": "loaded", "off": "on its own schedule", "waiting": waiting}.get(state, state)

    def _loaded(self, delivery: Delivery) -> File:
        parsed = delivery.parsed
        file = self._file(
            delivery.arrival,
            "replaced" if delivery.replaced else "undone" if delivery.undone else "loaded",
            read=parsed.read,
            loaded=delivery.loaded,
            superseded=delivery.superseded,
            rejected=parsed.rejected,
            suppressed=parsed.suppressed,
            warnings=parsed.warnings,
        )
        return replace(file, path=delivery.alias or file.path)

    def _waiting(self, arrival: Arrival, refusal: Refusal | None) -> File:
        if not refusal or refusal.delivery != arrival.id:
            return self._file(arrival, "not loaded")
        return self._file(arrival, "not loaded", read=refusal.read, rejected=refusal.rejected, refusal=refusal)

    def _file(self, arrival: Arrival, state: FileState, **counts: Any) -> File:
        # Only a dropped file is filed under the date in its path; a pull is filed under its run's day.
        source = self._sources[arrival.source] if arrival.source < len(self._sources) else None
        day = arrival.day - timedelta(days=source.day_offset if source and source.files else 0)
        return File(arrival.id, day, *arrival.place, arrival.size, arrival.received, state, **counts)


def _row(row: dict[str, Any], *, with_values: bool) -> dict[str, Any]:
    place = {name: row[name] for name in ("file", "row", "column", "reason")}
    return place | {"cells": _cells(row["text"], row["column"])} if with_values else place


def _cells(text: str | None, column: str | None) -> dict[str, str]:
    """A row that is blamed on a column is kept as JSON; one that could not be split into columns, as it came."""
    cells = json.loads(text) if text and column else {"": text}
    shortened = {name: f"{cell[:_LONGEST_CELL]}…" for name, cell in cells.items() if cell and len(cell) > _LONGEST_CELL}
    return {name: cell for name, cell in cells.items() if cell} | shortened
