"""Runs one step and records what it did. Each stage is imported only when it runs."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pkgutil import resolve_name

from seamline.config.plan import Kind, Step, make_plan, tables_made_by
from seamline.context import Context, Outcome
from seamline.errors import MissingFileError, OnHoldError, SeamlineError, explaining_outages
from seamline.lake.erasures import anybody_is_erased, beside_erasures, check_erasures
from seamline.lake.runs import StepRecord
from seamline.privacy.messages import redact_failure, without_erased
from seamline.runner.dropped import require_nothing_dropped
from seamline.runner.repair import Rebuilder

_FUNCTIONS: dict[Kind, str] = {
    "wait": "seamline.runner.catch_up:wait",
    "fetch": "seamline.runner.catch_up:fetch",
    "land": "seamline.sources.pull.step:land",
    "parse": "seamline.runner.loading:parse",
    "load": "seamline.runner.catch_up:load",
    "users": "seamline.events.step:map_users",
    "domain": "seamline.sql.tables.builder:build_domain",
    "stitch": "seamline.stitch.step:stitch",
    "forget": "seamline.privacy.erase.erasure:handle_requests",
    "attribution": "seamline.events.step:attribute",
    "refresh": "seamline.profiles.step:refresh",
    "checks": "seamline.runner.reports:report_failed_checks",
    "export": "seamline.export.step:export",
    "removals": "seamline.export.removals:send_removals",
    "maintain": "seamline.runner.maintenance:maintain",
}


def function_of(step: Step) -> Callable[..., Outcome]:
    function: Callable[..., Outcome] = resolve_name(_FUNCTIONS[step.kind])
    return function


def run_step(context: Context, step: Step) -> Outcome:
    function, started = function_of(step), time.monotonic()

    def run() -> Outcome:
        with beside_erasures(context.lake.store):
            return function(context, *(name for name in (step.name, step.courier) if name))

    try:
        with explaining_outages():
            context.lake.upgrade()
            check_erasures(context.lake)
            require_nothing_dropped(context)
            rebuilder = Rebuilder(context, function_of)
            warnings = rebuilder.attempt(partial(_resume_erasure, context, step))
            outcome = rebuilder.attempt(run, tables_made_by(context.project, step))
            outcome.warnings += rebuilder.warnings + warnings
    except SeamlineError as error:
        record_failure(context, step, error, time.monotonic() - started)
        raise
    _record(context, step, outcome, time.monotonic() - started)
    return outcome


def _resume_erasure(context: Context, step: Step) -> list[str]:
    """Finish an interrupted erasure after the loads, before anything is made or sent from the tables."""
    if step.stage == "load" or not anybody_is_erased(context.lake.store):
        return []
    from seamline.privacy.erase.erasure import resume

    first = next((each for each in make_plan(context.project) if each.stage != "load"), step)
    return resume(context) if step.kind == first.kind else []


def fetch_again(context: Context, failed: Step, couriers: Collection[str]) -> None:
    """Fetch what has not been fetched since a feed's parse or load failed."""
    failure = context.lake.runs.read(context.day, failed.id)
    if not failure or failure.succeeded:
        return
    for courier in context.project.feeds[failed.name].couriers:
        fetch = Step("fetch", failed.name, courier)
        last = context.lake.runs.read(context.day, fetch.id)
        if courier in couriers and last and last.finished < failure.finished:
            with suppress(MissingFileError):  # Whether to go on without it was settled before.
                run_step(context, fetch)


def record_failure(context: Context, step: Step, error: SeamlineError, seconds: float = 0) -> None:
    error.locate(stage=step.kind)
    counts = {"missing": 1} if isinstance(error, MissingFileError) else {}
    with suppress(SeamlineError):  # The lake itself may be what failed.
        redact_failure(context, error)
    with suppress(SeamlineError):
        _record(context, step, Outcome(str(error), counts), seconds, error)


def _record(context: Context, step: Step, outcome: Outcome, seconds: float, error: SeamlineError | None = None) -> None:
    finished, remedy = datetime.now(UTC).isoformat(), error.remedy if error else ""
    outcome.warnings[:] = without_erased(context.project, context.lake, outcome.warnings)
    record = StepRecord(step.id, error is None, finished, round(seconds, 3), **vars(outcome), remedy=remedy)
    context.lake.runs.write(context.day, replace(record, is_on_hold=isinstance(error, OnHoldError)))
