"""What a courier has brought, and what it cost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from seamline.context import Context
from seamline.sources.pull.history import PullRecord, read_records, with_changes
from seamline.status.feeds import FeedHistory, File

_LATEST_PULLS = 500


@dataclass(frozen=True)
class DailyUsage:
    day: date
    bytes: int
    rows: int
    requests: int
    cost: float


@dataclass(frozen=True)
class CourierHistory:
    feeds: list[str]
    is_metered: bool
    """Whether it is pulled, and so has requests and a cost."""
    usage: list[DailyUsage]
    pulls: list[tuple[PullRecord, int, list[str]]]
    """The pulls, newest first, each with its definition's number and what changed in that."""
    files: list[tuple[str, File]]
    """The files, newest first, each with its feed."""


def courier_history(context: Context, name: str, days: Sequence[date]) -> CourierHistory:
    project, lake = context.project, context.lake
    feeds = [feed for feed, settings in project.feeds.items() if name in settings.couriers]
    if project.couriers[name].is_pulled:
        pulls = read_records(lake, name, _LATEST_PULLS)
        return CourierHistory(feeds, True, [_pulled(day, pulls) for day in days], [*with_changes(pulls)][::-1], [])
    files = [(feed, file) for feed in feeds for file in FeedHistory(project, lake, feed).files if file.courier == name]
    size, rows = Counter[date](), Counter[date]()
    for _, file in files:
        size[file.day] += file.size
        rows[file.day] += file.read
    files.sort(key=lambda each: (each[1].day, each[1].arrived), reverse=True)
    return CourierHistory(feeds, False, [DailyUsage(day, size[day], rows[day], 0, 0) for day in days], [], files)


def _pulled(day: date, pulls: Sequence[PullRecord]) -> DailyUsage:
    own = [pull for pull in pulls if pull.day == day]
    return DailyUsage(
        day, *(sum(getattr(pull, field) for pull in own) for field in ("bytes", "rows", "requests", "cost"))
    )
