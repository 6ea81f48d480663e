"""What needs someone to act, and what it holds up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from seamline.config.plan import Plan, Step, make_plan, maker_of
from seamline.config.project import Project
from seamline.lake.holds import Hold
from seamline.status.steps import CLEARED, STOPPED, State, Steps, StepStatus

_FAILURES = {
    "wait": "`{name}` has not arrived",
    "fetch": "`{name}` could not be fetched",
    "land": "`{courier}` could not be pulled",
    "parse": "`{name}` could not be read",
    "load": "`{name}` could not be loaded",
    "export": "`{name}` was not sent",
    "checks": "A table failed its checks",
}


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
    problem = Problem("held", f"`{hold.table}` is held", f"{hold.reason}.", remedy, step, exports, hold)
    if hold.accepted:
        return replace(problem, title=f"`{hold.table}` is accepted", remedy="Run the day again to publish it.")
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
