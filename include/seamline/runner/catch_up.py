"""The wait, fetch and load steps, which also see to earlier days: those still due, and those whose files have changed.

An earlier day's steps run as they would on that day. If one fails, that day stays due and this one goes on.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, timedelta

from seamline.config.plan import Step
from seamline.context import Context, Outcome
from seamline.errors import ConfigError, DataError, SeamlineError, UnreachableError
from seamline.lake.gaps import Gaps, UnfetchedDays
from seamline.lake.ledger import read_ledger
from seamline.runner import loading
from seamline.runner.steps import run_step
from seamline.sources import steps as sources

_DAY = timedelta(days=1)


def wait(context: Context, feed: str, courier: str) -> Outcome:
    with _due_if_it_fails(context, feed, courier):
        return sources.wait(context, feed, courier)


def fetch(context: Context, feed: str, courier: str) -> Outcome:
    with _due_if_it_fails(context, feed, courier) as unfetched:
        outcome = sources.fetch(context, feed, courier)
    if context.later_day:
        return outcome
    unfetched.add(_days_not_run(context, feed, courier))
    unfetched.remove([context.day])
    if context.catches_up:
        with suppress(UnreachableError):  # The day has gone on without this courier.
            _fetch_earlier_days(context, Step("fetch", feed, courier), unfetched, outcome)
    return outcome


@contextmanager
def _due_if_it_fails(context: Context, feed: str, courier: str) -> Iterator[UnfetchedDays]:
    unfetched = UnfetchedDays(context.lake.store, feed, courier)
    try:
        yield unfetched
    except SeamlineError:
        with suppress(SeamlineError):  # The lake itself may be what failed.
            if not _has_fetched(context, Step("fetch", feed, courier), context.day) or context.later_day:
                unfetched.add([context.day])
        raise


def _has_fetched(context: Context, fetch: Step, day: date) -> bool:
    record = context.lake.runs.read(day, fetch.id)
    return bool(record and record.succeeded)


def _days_not_run(context: Context, feed: str, courier: str) -> list[date]:
    """The days that were due since the last one that was fetched. A backfill before the feed's first day has none."""
    step, day = Step("fetch", feed, courier), context.day - _DAY
    if _has_fetched(context, step, day) or _has_fetched(context, step, context.day):
        return []
    offset = timedelta(max(each.day_offset for each in context.project.feeds[feed].sources if each.courier == courier))
    arrivals = [each.arrival for each in read_ledger(context.lake.table(feed)) if each.arrival.courier == courier]
    if not arrivals:
        return []
    first, days = min(arrivals, key=lambda each: (each.fetched, each.day)).day - offset, []
    while day > first and not _has_fetched(context, step, day):
        days.append(day)
        day -= _DAY
    return [day for day in days if context.project.runs_on(courier, day)]


def _fetch_earlier_days(context: Context, step: Step, unfetched: UnfetchedDays, outcome: Outcome) -> None:
    due = unfetched.before(context.day)
    wanted, lacking = sources.earlier_days(context, step.name, step.courier, due)
    for day in sorted(wanted):
        try:
            earlier = run_step(_as_on(context, day), step)
        except SeamlineError as error:
            lacking.add(day)
            outcome.warnings.append(f"{day}: {error}")
        else:
            _add(outcome, day, earlier)
    unfetched.remove(set(due) - lacking)


def load(context: Context, feed: str) -> Outcome:
    if context.later_day or not context.catches_up:
        return loading.load(context, feed)
    settings, loaded, warnings = context.project.feeds[feed], {}, []
    for day in Gaps.of(context.lake, feed, settings, context.day).unloaded:
        try:
            run_step(_as_on(context, day), Step("parse", feed))
            loaded[day] = run_step(_as_on(context, day), Step("load", feed))
        except (ConfigError, DataError) as error:
            warnings.append(f"{day}: {error}")
    outcome = loading.load(context, feed)
    for day, earlier in loaded.items():
        _add(outcome, day, earlier)
    # This day's snapshot may have settled the others.
    if (gaps := Gaps.of(context.lake, feed, settings, context.day)).days:
        outcome.warnings += [*warnings, f"{gaps.cause}. {gaps.remedy}"]
    return outcome


def _as_on(context: Context, day: date) -> Context:
    return replace(context, day=day, later_day=context.day, skip_missing=False, waiting_since=0)


def _add(outcome: Outcome, day: date, earlier: Outcome) -> None:
    if earlier.counts.get("files"):
        outcome.summary += f"; for {day}, {earlier.summary.partition(';')[0]}"
    outcome.warnings += [f"{day}: {warning}" for warning in earlier.warnings]
