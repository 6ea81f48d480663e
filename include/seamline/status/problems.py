"""What needs someone to act, and what it holds up."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from itertools import product
from typing import Literal, NamedTuple, get_args

from seamline.config.plan import Plan, Step, daily_plan, is_due, make_plan, maker_of
from seamline.config.project import Project
from seamline.lake import Lake
from seamline.lake.gaps import Gaps
from seamline.lake.holds import Hold
from seamline.lake.runs import StepRecord

State = Literal["failed", "held", "running", "blocked", "waiting", "missing", "done", "off"]
"""Worst first. A blocked step follows one that has stopped; a missing one went on without its files; off is not due."""
STOPPED: tuple[State, ...] = ("failed", "held", "blocked")
READS_AT_ONCE = 16
CLEARED = "it is about to run again"
_FAILURES = {
    "wait": "`{name}` has not arrived",
    "fetch": "`{name}` could not be fetched",
    "land": "`{courier}` could not be pulled",
    "parse": "`{name}` could not be read",
    "load": "`{name}` could not be loaded",
    "export": "`{name}` was not sent",
    "checks": "A table failed its checks",
}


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
Attempts = Mapping[Step, Attempt | None]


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


@dataclass(frozen=True)
class Problem:
    state: State
    title: str
    cause: str
    remedy: str
    step: Step | None
    """The step to run again."""
    holds_up: list[str]
    """The exports that wait for it."""
    hold: Hold | None = None


def find_problems(project: Project, steps: Steps, holds: Sequence[Hold], *, with_other_holds: bool) -> list[Problem]:
    """A day's problems, each cause once. A hold that stopped none of its steps is listed only `with_other_holds`."""
    plan = make_plan(project)
    stopped = [each for each in steps.values() if each.state in ("failed", "held")]
    is_running = any(each.state == "running" or each.summary == CLEARED for each in steps.values())
    held: list[Problem] = []
    for hold in holds:
        own = [each for each in stopped if hold.reason in each.summary]
        if own or (with_other_holds and not (hold.accepted and is_running)):
            maker = maker_of(project, hold.table) if own else None
            held.append(_held(hold, maker, _exports_behind(plan, steps, own)))

    alike: dict[str, list[StepStatus]] = {}
    for status in stopped:
        if not any(hold.reason in status.summary for hold in holds):
            alike.setdefault(status.summary if status.finished else status.step.id, []).append(status)
    failed = [_failed(group, _exports_behind(plan, steps, group)) for group in alike.values()]
    return sorted([*held, *failed], key=lambda problem: problem.state != "failed")


def gap_problems(project: Project, lake: Lake, day: date, steps: Steps) -> list[Problem]:
    """The feeds that have not loaded earlier days, apart from those whose only trouble is a hold."""
    problems = []
    for name, feed in project.feeds.items():
        gaps, held = Gaps.of(lake, name, feed, day), {hold.day for hold in lake.holds.on(name)}
        if set(map(str, gaps.days)) - held:
            exports = [
                step.name for step, each in steps.items() if step.kind == "export" and gaps.cause in each.summary
            ]
            problems.append(Problem("held", f"`{name}` has a gap", f"{gaps.cause}.", gaps.remedy, None, exports))
    return problems


def overdue(steps: Steps) -> Problem:
    """The problem of a day that is past its deadline with nothing having failed."""
    running = [step for step, each in steps.items() if each.state == "running"]
    exports = [step.name for step, each in steps.items() if step.kind == "export" and each.state not in ("done", "off")]
    if running:
        cause = f"still running: {', '.join(f'`{step.id}`' for step in running)}."
        remedy = "Warn the exports' recipients. If a file is late, ask its sender."
    else:
        cause = "no step has failed, and the day is not done."
        remedy = "Check that the Dag is not paused and that Airflow's scheduler is running, or run the day by hand."
    return Problem("failed", "The deadline has passed", cause, remedy, next(iter(running), None), exports)


def _held(hold: Hold, step: Step | None, exports: list[str]) -> Problem:
    remedy = "If that is right, accept it and run the day again. If not, correct the data and run the day again."
    problem = Problem("held", f"`{hold.name}` is held", f"{hold.reason}.", remedy, step, exports, hold)
    if hold.accepted:
        return replace(problem, title=f"`{hold.name}` is accepted", remedy="Run the day again to publish it.")
    if not hold.change:
        remedy = "Correct the query or its data, and run the day again."
        return replace(problem, state="failed", title=f"`{hold.table}` could not be made", remedy=remedy)
    return problem


def _failed(group: Sequence[StepStatus], exports: list[str]) -> Problem:
    first, step = group[0], group[0].step
    title = _FAILURES.get(step.kind, "The step `{kind}` failed").format(**vars(step))
    if len(group) > 1:
        title += f" (likewise {', '.join(f'`{each.step.name or each.step.id}`' for each in group[1:])})"
    return Problem(first.state, title, first.summary, first.remedy, step, exports)


def _exports_behind(plan: Plan, steps: Steps, causes: Iterable[StepStatus]) -> list[str]:
    behind = {each.step for each in causes}
    for step, upstream in plan.items():
        if behind.intersection(upstream) and steps[step].state in STOPPED:
            behind.add(step)
    return [step.name for step in plan if step.kind == "export" and step in behind]
