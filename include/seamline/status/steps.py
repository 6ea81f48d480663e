"""How far each step of a day has come."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from itertools import product
from typing import Literal, NamedTuple, get_args

from seamline.config.plan import Plan, Step, daily_plan, is_due, make_plan
from seamline.config.project import Project
from seamline.lake import Lake
from seamline.lake.runs import StepRecord

State = Literal["failed", "held", "running", "blocked", "waiting", "missing", "done", "off"]
"""Worst first. A blocked step follows one that has stopped; a missing one went on without its files; off is not due."""
STOPPED: tuple[State, ...] = ("failed", "held", "blocked")
READS_AT_ONCE = 16
CLEARED = "it is about to run again"


class Attempt(NamedTuple):
    """What a scheduler knows and the lake cannot: that a step is under way, is to run again, or has died."""

    state: Literal["running", "cleared", "failed"]
    started: datetime


@dataclass(frozen=True)
class StepStatus:
    step: Step
    state: State
    summary: str = ""
    """What it did, or why it failed."""
    remedy: str = ""
    finished: datetime | None = None
    seconds: float = 0
    counts: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


Steps = dict[Step, StepStatus]
Attempts = Mapping[Step, Attempt]


def worst(states: Iterable[State]) -> State:
    return min(states, key=get_args(State).index, default="off")


def read_steps(project: Project, lake: Lake | None, attempts: Mapping[date, Attempts]) -> dict[date, Steps]:
    """For each day of `attempts`, every step in the plan's order."""
    plan = make_plan(project)
    # A courier with a schedule of its own is not part of the day until it has run.
    daily = daily_plan(project)
    wanted = list(product(attempts, plan))
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        found = pool.map(lambda each: lake.runs.read(each[0], each[1].id) if lake else None, wanted)
        records = dict(zip(wanted, found, strict=True))
    # In a feed's chain of steps, each one's only follower.
    following = {earlier[0]: step for step, earlier in plan.items() if step.stage == "load" and len(earlier) == 1}
    days: dict[date, Steps] = {day: {} for day in attempts}
    for (day, step), record in records.items():
        upstream = [days[day][earlier] for earlier in plan[step]]
        status = _recorded(step, record) if record else _unrecorded(project, daily, day, step, upstream)
        if step in following and not (record and record.succeeded):
            status = _if_passed(status, records[day, following[step]])
        days[day][step] = _with_attempt(status, attempts[day].get(step))
    return days


def _recorded(step: Step, record: StepRecord) -> StepStatus:
    state: State
    if record.succeeded:
        state = "missing" if record.counts.get("missing") else "done"
    else:
        state = "held" if record.is_on_hold else "failed"
    summary = record.summary.removeprefix(f"{step.kind}: ").removesuffix(record.remedy).strip()
    finished = datetime.fromisoformat(record.finished)
    return StepStatus(step, state, summary, record.remedy, finished, record.seconds, record.counts, record.warnings)


def _unrecorded(project: Project, daily: Plan, day: date, step: Step, upstream: Sequence[StepStatus]) -> StepStatus:
    if step not in daily or not is_due(project, step, day):
        return StepStatus(step, "off")
    return StepStatus(step, "blocked" if any(each.state in STOPPED for each in upstream) else "waiting")


def _if_passed(status: StepStatus, following: StepRecord | None) -> StepStatus:
    """Count a step as passed if the next has run since, as when its task was marked a success."""
    if not following or (status.finished and status.finished > datetime.fromisoformat(following.finished)):
        return status
    return replace(status, state="missing" if status.step.kind == "fetch" else "done", remedy="")


def _with_attempt(status: StepStatus, attempt: Attempt | None) -> StepStatus:
    """The status in the light of the scheduler's attempt, unless the lake's record is newer."""
    if not attempt or (status.finished and status.finished >= attempt.started):
        return status
    if attempt.state == "running":
        return StepStatus(status.step, "running")
    if attempt.state == "cleared":
        return StepStatus(status.step, "waiting", CLEARED)
    remedy = "Read the task's log: it may have been killed, or have run out of memory. Then clear the task."
    return StepStatus(status.step, "failed", "the task stopped without recording why.", remedy)
