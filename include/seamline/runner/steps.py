"""Runs one step and records what it did. Each stage is imported only when it runs."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pkgutil import resolve_name

from seamline.config.plan import Kind, Step
from seamline.context import Context, Outcome
from seamline.errors import SeamlineError
from seamline.lake.runs import StepRecord
from seamline.outages import explaining_outages

_FUNCTIONS: dict[Kind, str] = {
    "wait": "seamline.sources.wait:wait",
    "land": "seamline.sources.pull.step:land",
    "parse": "seamline.load.staging:parse",
    "load": "seamline.load.step:load",
    "users": "seamline.events.step:map_users",
    "domain": "seamline.profiles.step:build_domain",
    "stitch": "seamline.stitch.step:stitch",
    "attribution": "seamline.events.step:attribute",
    "refresh": "seamline.profiles.step:refresh",
    "checks": "seamline.runner.checks:report_failed_checks",
    "export": "seamline.export.step:export",
}
_FETCHES = {
    "drop": "seamline.sources.fetch:fetch",
    "api": "seamline.sources.pull.step:fetch",
    "database": "seamline.sources.pull.step:fetch",
    "stream": "seamline.sources.streams.fetch:fetch",
}


def run_step(context: Context, step: Step) -> Outcome:
    path = _FETCHES[context.project.couriers[step.courier].kind] if step.kind == "fetch" else _FUNCTIONS[step.kind]
    function: Callable[..., Outcome] = resolve_name(path)
    started = time.monotonic()

    def record(outcome: Outcome, *, succeeded: bool, remedy: str = "") -> None:
        finished, seconds = datetime.now(UTC).isoformat(), round(time.monotonic() - started, 3)
        context.lake.runs.write(
            context.day, StepRecord(step.id, succeeded, finished, seconds, **vars(outcome), remedy=remedy)
        )

    try:
        with explaining_outages():
            outcome = function(context, *(name for name in (step.name, step.courier) if name))
    except SeamlineError as error:
        error.locate(stage=step.kind)
        with suppress(SeamlineError):  # The lake itself may be what failed.
            record(Outcome(str(error)), succeeded=False, remedy=error.remedy)
        raise
    record(outcome, succeeded=True)
    return outcome
