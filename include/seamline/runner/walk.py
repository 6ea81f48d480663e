"""Walks a project's plan without a scheduler."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from seamline.config.plan import Stage, Step, make_plan
from seamline.context import Context, Outcome
from seamline.errors import ConfigError, SeamlineError
from seamline.runner.steps import run_step


@dataclass(frozen=True)
class Finished:
    day: date
    step: Step
    result: Outcome | SeamlineError


def run_day(context: Context, through: Stage) -> Iterator[Finished]:
    return _walk(context, (step for step in make_plan(context.project) if step.is_within(through)), set())


def run_range(context: Context, days: Sequence[date], through: Stage) -> Iterator[Finished]:
    """Load each day without waiting, going on past days that fail; then, if none did, do the rest once."""
    plan = make_plan(context.project)
    failures: set[str] = set()
    for day in days:
        loading = (step for step in plan if step.stage == "load")
        yield from _walk(replace(context, day=day, waiting_since=0), loading, failures)
    if not failures:
        later = (step for step in plan if step.stage != "load" and step.is_within(through))
        yield from _walk(replace(context, day=days[-1]), later, failures)


def _walk(context: Context, steps: Iterable[Step], failures: set[str]) -> Iterator[Finished]:
    """Every file is fetched and parsed before any loads, so a bad or missing one leaves all tables as they were.

    The causes of errors are added to `failures`. A fault in the configuration is told once, whatever else it stops.
    """
    plan = make_plan(context.project)
    stopped: set[Step] = set()
    for step in steps:
        files_failed = any(other.kind in ("wait", "fetch", "parse") for other in stopped)
        if stopped.intersection(plan[step]) or (step.kind == "load" and files_failed):
            stopped.add(step)
            continue
        try:
            yield Finished(context.day, step, run_step(context, step))
        except SeamlineError as error:
            stopped.add(step)
            if not (isinstance(error, ConfigError) and error.cause in failures):
                yield Finished(context.day, step, error)
            failures.add(error.cause)
