"""Walks a project's plan without a scheduler. Airflow loads a range of days this way too."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import groupby

import pyarrow as pa

from seamline.config.plan import (
    REMOVALS,
    REPORT,
    Plan,
    Stage,
    Step,
    exports_with_removals,
    make_plan,
    only_couriers,
    only_through,
    steps_that_block_exports,
    with_report,
)
from seamline.context import Context, Outcome
from seamline.errors import ConfigError, MissingFileError, OnHoldError, SeamlineError
from seamline.runner.reports import report_gaps
from seamline.runner.steps import function_of, run_step

_SIDE_BY_SIDE = ("parse", "load")
_STEPS_AT_ONCE = 3


@dataclass(frozen=True)
class Finished:
    """A step that has ended, well or badly."""

    day: date
    step: Step
    result: Outcome | SeamlineError

    @property
    def is_gap(self) -> bool:
        return self.step.kind == "wait" and isinstance(self.result, MissingFileError)

    @property
    def is_fault(self) -> bool:
        """Whether it keeps a range from being stitched."""
        return isinstance(self.result, SeamlineError) and not self.is_gap


def plan_of_day(context: Context, through: Stage, couriers: Collection[str]) -> Plan:
    """The steps of a day, for these couriers or else for those that are due."""
    plan = only_couriers(make_plan(context.project), couriers or context.project.couriers_due(context.day))
    return only_through(plan, through)


def run_day(context: Context, through: Stage, couriers: Collection[str] = ()) -> Iterator[Finished]:
    plan = plan_of_day(context, through, couriers)
    return _with_removals(context, plan, _Walk().through(context, plan))


def run_range(
    context: Context, days: Sequence[date], through: Stage, couriers: Collection[str] = ()
) -> Iterator[Finished]:
    """Load each day; then, unless something worse than a missing file went wrong, do the rest once."""
    plan = only_through(only_couriers(make_plan(context.project), couriers or context.project.couriers), through)
    return _with_removals(replace(context, day=days[-1]), plan, _range(context, days, plan))


def _with_removals(context: Context, plan: Plan, steps: Iterator[Finished]) -> Iterator[Finished]:
    is_held, holding = False, steps_that_block_exports(plan)
    for finished in steps:
        is_held |= finished.step in holding and isinstance(finished.result, OnHoldError)
        yield finished
    if is_held and any(Step("export", name) in plan for name in exports_with_removals(context.project)):
        yield from _Walk().through(context, {REMOVALS: []})


def _range(context: Context, days: Sequence[date], plan: Plan) -> Iterator[Finished]:
    is_sound = True
    for finished in load_days(context, days, plan):
        is_sound &= not finished.is_fault
        yield finished
    if is_sound:
        loading = only_through(plan, "load")
        rest = {step: upstream for step, upstream in with_report(plan).items() if step not in loading}
        yield from _Walk(days, plan).through(replace(context, day=days[-1]), rest)


def load_days(context: Context, days: Sequence[date], plan: Plan) -> Iterator[Finished]:
    """Load the days oldest first, without waiting for files, and going on past days that fail."""
    walk = _Walk(days, plan)
    for day in days:
        due = only_couriers(only_through(plan, "load"), context.project.couriers_due(day))
        yield from walk.through(replace(context, day=day, waiting_since=0, catches_up=day == days[-1]), due)


class _Walk:
    """Runs the steps of one day, or of a range. For a range, the report covers `days` and the plan `whole`."""

    def __init__(self, days: Sequence[date] = (), whole: Plan | None = None) -> None:
        self._days, self._whole = days, whole or {}
        self._reported: set[str] = set()

    def through(self, context: Context, plan: Plan) -> Iterator[Finished]:
        """Every file is fetched and parsed before any loads, so a bad one leaves all tables as they were.

        So does a missing one, except in a range, where it stops only its own feed.
        """
        stopped: set[Step] = set()
        files_failed = False
        for kind, group in groupby(plan, lambda step: step.kind):
            steps = list(group)
            stopped.update([s for s in steps if stopped.intersection(plan[s]) or (kind == "load" and files_failed)])
            for finished in self._attempt_all(context, [step for step in steps if step not in stopped]):
                if isinstance(finished.result, SeamlineError):
                    stopped.add(finished.step)
                    files_failed |= kind in ("wait", "fetch", "parse") and not (self._days and finished.is_gap)
                if self._is_news(finished.result):
                    yield finished
            # What numpy has freed stays in the C library's heap, where polars cannot use it in the next step.
            pa.system_memory_pool().release_unused()

    def _attempt_all(self, context: Context, steps: list[Step]) -> Iterator[Finished]:
        """Run steps of one kind, side by side where that helps, and yield their results in the steps' order."""
        attempt = partial(self._attempt, context)
        if len(steps) < 2 or steps[0].kind not in _SIDE_BY_SIDE or context.project.on_cluster:
            yield from map(attempt, steps)
            return
        function_of(steps[0])  # Imported here, since threads that import one package at once can deadlock.
        pool = ThreadPoolExecutor(_STEPS_AT_ONCE, "step")
        try:
            for running in [pool.submit(attempt, step) for step in steps]:
                while wait([running], timeout=0.2).not_done:
                    pass  # polars' signal handler keeps Ctrl-C from ending a wait that has no limit.
                yield running.result()
        except Exception:
            pool.shutdown(cancel_futures=True)
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C does not wait for a long step.

    def _attempt(self, context: Context, step: Step) -> Finished:
        try:
            outcome = report_gaps(context, self._days, self._whole) if step == REPORT else run_step(context, step)
        except SeamlineError as error:
            return Finished(context.day, step, error)
        return Finished(context.day, step, outcome)

    def _is_news(self, result: Outcome | SeamlineError) -> bool:
        """Whether to report the result. A fault in the configuration is reported once, whatever else it stops."""
        if not isinstance(result, ConfigError):
            return True
        is_new = result.cause not in self._reported
        self._reported.add(result.cause)
        return is_new
