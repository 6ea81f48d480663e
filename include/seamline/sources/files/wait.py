"""The wait step, for callers that may block. Airflow's sensor defers instead, and takes the same looks."""

import time

from seamline.context import Context, Outcome, counted
from seamline.errors import UnreachableError
from seamline.sources.files.survey import Survey, has_arrived, may_go_without


def wait(context: Context, feed: str, courier: str) -> Outcome:
    """Look until all is there or the context's patience has run out; then a missing required file is an error."""
    poll, deadline = context.project.drop(courier).poll, wait_ends(context, courier)
    while time.time() < deadline and not has_arrived(context, feed, courier):
        time.sleep(max(0, min(poll.total_seconds(), deadline - time.time())))
    try:
        survey = Survey(context, feed, courier)
    except UnreachableError:
        if not may_go_without(context, feed, courier):
            raise
        return Outcome("its server cannot be reached", {"files": 0, "excused": int(context.skip_missing)})
    survey.require_files()
    files = sum(len(drop.matches) for drop in survey.drops)
    counts = {"files": files, "excused": sum(drop.source.required for drop in survey.missing)}
    return Outcome(f"found {counted(files, 'file')}", counts)


def wait_ends(context: Context, courier: str) -> float:
    """As a Unix time."""
    project, settings = context.project, context.project.drop(courier)
    if context.waiting_since and settings.cutoff:
        return project.clock_time_of(context.day, settings.cutoff, settings.schedule).timestamp()
    return context.waiting_since + settings.wait.total_seconds()
