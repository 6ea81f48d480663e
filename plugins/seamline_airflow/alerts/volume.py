"""Judges a day's rows against the usual for that input and weekday."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from statistics import median

from seamline.config.couriers import Courier
from seamline.config.plan import Step
from seamline.config.schedules import first_start, last_start_before
from seamline.context import Context, counted
from seamline.lake.ledger import read_ledger
from seamline.load.deliveries import Inputs

_WEEKS = 8
_ENOUGH = 3
"""The fewest days to take a median of. As many days in a row also make a new level the usual."""
_DEVIATIONS = 5
_MAD_TO_DEVIATION = 1.4826


def unusual_volumes(context: Context, feed: str) -> Iterator[tuple[str, str]]:
    """For each input that is far from its usual, what identifies the occasion, and a sentence."""
    settings, factor = context.project.feeds[feed], context.project.alerts.volume_factor
    inputs = Inputs(settings)
    live = (each for each in read_ledger(context.lake.table(feed)) if not each.replaced)
    adopted = [(arrival, each.parsed.read) for each in live if (arrival := inputs.adopt(each.arrival))]
    for index, source in enumerate(settings.sources):
        courier, is_snapshot = context.project.couriers[source.courier], source.load == "truncate"
        rows: Counter[date] = Counter()
        for arrival, read in adopted:
            if arrival.source == index:
                rows[arrival.day] += read
        day = context.day + timedelta(days=source.day_offset)
        if not is_snapshot and _comes_all_day(courier, day):
            day -= timedelta(days=1)
        if rows and not is_snapshot and not courier.drop_url:
            rows.update(dict.fromkeys(_days_without_rows(context, Step("fetch", feed, source.courier), rows, day), 0))
        if day in rows and (usual := usual_if_far(rows, day, factor, is_snapshot=is_snapshot)) is not None:
            what = f"the {'snapshot' if is_snapshot else 'changes'} of `{feed}` from `{source.courier}` for {day}"
            when = "" if is_snapshot else f" on a {day:%A}"
            yield (
                f"{day}.volume.{feed}.{index}.{rows[day]}",
                f"{what} came to {counted(rows[day], 'row')}; the usual{when} is about {usual:,.0f}.",
            )


def _comes_all_day(courier: Courier, day: date) -> bool:
    """Whether rows keep coming through the day, so that it can be judged only on the next."""
    if not (schedule := courier.schedule):
        return courier.is_continuous
    return last_start_before(schedule, datetime.combine(day, time.max)) > first_start(schedule, day)


def _days_without_rows(context: Context, fetch: Step, rows: Mapping[date, int], last: date) -> Iterator[date]:
    """The days on which a source was asked and had nothing, which leave no delivery."""
    for day in (last - timedelta(days=back) for back in range(7 * _WEEKS + 1)):
        record = context.lake.runs.read(day, fetch.id) if day > min(rows) and day not in rows else None
        if record and record.succeeded:
            yield day


def usual_if_far(rows: Mapping[date, int], day: date, factor: float, *, is_snapshot: bool) -> float | None:
    """The usual count, if the day's is far from it. With too little history, nothing is."""
    past = sorted((each for each in rows if 0 < (day - each).days <= 7 * _WEEKS), reverse=True)
    recent = [rows[each] for each in past]
    if is_snapshot:
        # A whole table has no weekly rhythm, and moves far less than a day's changes do.
        alike, factor = recent[:7], math.sqrt(factor)
    else:
        alike = [rows[each] for each in past if each.weekday() == day.weekday()]
    if len(recent) < _ENOUGH or not alike or not _is_far(rows[day], alike, factor):
        return None
    # One or two of that weekday may themselves be odd, as a first load is.
    if len(alike) < _ENOUGH and not _is_far(rows[day], recent, factor):
        return None
    for latest, needed in ((recent, _ENOUGH), (alike, 2)):
        if len(latest) >= needed and not any(_is_far(rows[day], [count], factor) for count in latest[:needed]):
            return None
    return median(alike)


def _is_far(count: int, others: Sequence[int], factor: float) -> bool:
    """Whether a count is beyond the factor, the others' own swing, and what chance does to small counts."""
    usual = median(others)
    smaller, larger = sorted((count, usual))
    swing = median(_distance(each, usual) for each in others) * _MAD_TO_DEVIATION if len(others) >= _ENOUGH else 0
    return (
        larger >= factor * smaller
        and (not count or _distance(count, usual) > _DEVIATIONS * swing)
        and larger - smaller > _DEVIATIONS * math.sqrt(larger + smaller)
    )


def _distance(count: float, other: float) -> float:
    return abs(math.log1p(count) - math.log1p(other))
