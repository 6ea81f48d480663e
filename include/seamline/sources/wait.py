"""The wait step, for callers that may block. Airflow's sensor defers instead, and takes the same looks."""

import time

from seamline.context import Context, Outcome, counted
from seamline.sources.survey import Survey


def wait(context: Context, feed: str, courier: str) -> Outcome:
    """Look until all is there or the context's patience has run out; then a missing required file is an error."""
    settings = context.project.drop(courier)
    deadline = context.waiting_since + settings.wait.total_seconds()
    while not (survey := Survey(context, feed, courier)).is_complete and time.time() < deadline:
        time.sleep(max(0, min(settings.poll.total_seconds(), deadline - time.time())))
    survey.require_files()
    files = sum(len(drop.matches) for drop in survey.drops)
    return Outcome(f"found {counted(files, 'file')}", {"files": files})
