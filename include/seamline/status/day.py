"""A day at a glance: what is wrong, each feed and export, the deadline, and the days before."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from seamline.config.plan import Step, daily_plan
from seamline.config.project import Project
from seamline.config.schedules import last_start_before
from seamline.context import Context, counted
from seamline.lake import Lake
from seamline.privacy.receipts import open_receipts
from seamline.status.exports import ExportStatus, deliveries, export_status
from seamline.status.feeds import WAITING_FOR_FILES, FeedHistory, FeedStatus
from seamline.status.problems import (
    READS_AT_ONCE,
    Attempts,
    Problem,
    State,
    Steps,
    StepStatus,
    find_problems,
    gap_problems,
    overdue,
    read_steps,
    worst,
)
from seamline.status.words import duration

TREND_DAYS = 14


@dataclass(frozen=True)
class DaySummary:
    day: date
    state: State
    """The worst of its steps' states, or `off` if nothing ran."""
    seconds: float
    """The sum of its steps' latest attempts."""
    read: int
    rejected: int
    people: int | None


@dataclass(frozen=True)
class DeadlineStatus:
    at: datetime
    seconds_left: float
    """Counted from now, or from when the day was done. Negative if the deadline had passed."""
    verdict: str


@dataclass(frozen=True)
class DayStatus:
    project: str
    day: date
    timezone: str
    is_current: bool
    state: State
    headline: str
    steps_done: int
    steps_due: int
    deadline: DeadlineStatus | None
    problems: list[Problem]
    warnings: list[tuple[Step, str]]
    feeds: list[FeedStatus]
    other_steps: list[StepStatus]
    """The steps that belong to no feed and no export."""
    exports: list[ExportStatus]
    trend: list[DaySummary]


def find_lake(context: Context) -> Lake | None:
    return context.lake if Lake.exists(context.project, context.connections) else None


def current_day(project: Project, lake: Lake | None, now: datetime) -> date:
    """The last day that is due or has begun. At 01:00, before the night's run, that is still yesterday."""
    local = now.astimezone(ZoneInfo(project.timezone))
    due = last_start_before(project.schedule, local.replace(tzinfo=None)).date() if project.schedule else None
    # Maintenance, or a courier on its own schedule, does not begin a day.
    daily = {f"{step.id}.json" for step in daily_plan(project)}
    for day in sorted(_names(lake, "runs"), reverse=True):
        if str(due or date.min) < day <= str(local.date()) and daily & _names(lake, f"runs/{day}"):
            return date.fromisoformat(day)
    return due or local.date()


def _names(lake: Lake | None, folder: str) -> set[str]:
    return {entry.path.rpartition("/")[2] for entry in lake.store.list(folder)} if lake else set()


def days_until(last: date, count: int = TREND_DAYS) -> list[date]:
    return [last - timedelta(days=back) for back in reversed(range(count))]


def read_day(
    context: Context, lake: Lake | None, day: date | None, now: datetime, attempts: Mapping[date, Attempts] = {}
) -> DayStatus:
    """The status of a day, by default the current one."""
    current = current_day(context.project, lake, now)
    day = day or current
    project, days, is_current = context.project, days_until(day), day == current
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        histories = pool.map(lambda name: FeedHistory(project, lake, name), project.feeds)
        by_day = read_steps(project, lake, {each: attempts.get(each, {}) for each in days})
    steps = by_day[day]
    feeds = [history.status(days, steps) for history in histories]
    sent = {name: deliveries(context, name, days) if lake else [] for name in project.exports}
    exports = [export_status(project, steps[Step("export", name)], days, own) for name, own in sent.items()]
    problems = find_problems(project, steps, lake.holds.all() if lake else [], with_other_holds=is_current)
    gaps = gap_problems(project, lake, day, steps) if lake else []
    problems = [each for each in problems if not any(gap.cause[:-1] in each.cause for gap in gaps)] + gaps
    due = [each for each in steps.values() if each.state != "off"]
    done = [each for each in due if each.state in ("done", "missing")]
    finished = _finished(done, exports) if len(done) == len(due) else None
    deadline = _deadline(project, day, finished, now) if finished or (is_current and lake) else None
    if deadline and deadline.seconds_left < 0 and not finished and not problems:
        problems = [overdue(steps)]
    state = worst([*(each.state for each in due), *(problem.state for problem in problems)])
    requests = _waiting_requests(context, lake, steps) if lake and is_current else 0
    return DayStatus(
        project=project.name,
        day=day,
        timezone=project.timezone,
        is_current=is_current,
        state=state,
        headline=_headline(state, problems, feeds, requests, has_begun=bool(done), is_current=is_current),
        steps_done=len(done),
        steps_due=len(due),
        deadline=deadline,
        problems=problems,
        warnings=[(step, warning) for step, each in steps.items() for warning in each.warnings],
        feeds=feeds,
        other_steps=[each for step, each in steps.items() if not step.name],
        exports=exports,
        trend=[_summary(each, own, feeds) for each, own in by_day.items()],
    )


def _waiting_requests(context: Context, lake: Lake, steps: Steps) -> int:
    """How many requests for erasure are unsettled, or open for a decision."""
    count = len(open_receipts(lake.store))
    if (forget := steps.get(Step("forget"))) and forget.counts.get("unsettled"):
        from seamline.privacy.requests import waiting_requests

        count += len(waiting_requests(context))  # Some may have been settled since.
    return count


def _headline(
    state: State,
    problems: Sequence[Problem],
    feeds: Sequence[FeedStatus],
    requests: int,
    *,
    has_begun: bool,
    is_current: bool,
) -> str:
    if held_up := {export for problem in problems for export in problem.holds_up}:
        return f"{counted(len(problems), 'problem is', 'problems are')} holding up {counted(len(held_up), 'export')}"
    if problems:
        return f"{counted(len(problems), 'problem needs', 'problems need')} attention"
    if state == "running":
        late = [feed.name for feed in feeds if feed.note == WAITING_FOR_FILES]
        return f"Waiting for {late[0] if len(late) == 1 else counted(len(late), 'feed')}" if late else "Running"
    if state == "waiting" or not has_begun:
        return ("Not finished yet" if is_current else "Partly run") if has_begun else "Nothing has run"
    if requests:
        return f"Done, but {counted(requests, 'request for erasure waits', 'requests for erasure wait')}"
    return "Done, without some files" if state == "missing" else "All done"


def _finished(steps: Sequence[StepStatus], exports: Sequence[ExportStatus]) -> datetime | None:
    """When the day was done: its last delivery, so that a rerun that sends nothing does not make it late."""
    sent = [export.sent.at for export in exports if export.sent and export.sent.at]
    return max(sent or [each.finished for each in steps if each.finished], default=None)


def _deadline(project: Project, day: date, finished: datetime | None, now: datetime) -> DeadlineStatus | None:
    if not (at := project.deadline_of(day)):
        return None
    left = (at - (finished or now)).total_seconds()
    early, late = ("met with {} to spare", "missed by {}") if finished else ("{} left", "{} overdue")
    return DeadlineStatus(at, left, (early if left >= 0 else late).format(duration(abs(left))))


def _summary(day: date, steps: Steps, feeds: Sequence[FeedStatus]) -> DaySummary:
    has_run = any(each.state not in ("waiting", "off") for each in steps.values())
    stitch = steps.get(Step("stitch"))
    state = worst(each.state for each in steps.values()) if has_run else "off"
    volumes = [each for feed in feeds for each in feed.trend if each.day == day]
    read, rejected = sum(each.read for each in volumes), sum(each.rejected for each in volumes)
    seconds = round(sum(each.seconds for each in steps.values()), 1)
    return DaySummary(day, state, seconds, read, rejected, stitch.counts.get("people") if stitch else None)
