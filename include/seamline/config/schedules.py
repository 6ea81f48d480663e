"""Cron schedules and ranges of days. Times here are the clock's, with no zone."""

import re
from datetime import date, datetime, time, timedelta
from typing import Annotated

from pydantic import AfterValidator

from seamline.errors import ConfigError


def _cron(schedule: str) -> str:
    from croniter import croniter

    # croniter's `R` is a random time, which would differ each time that the project is read.
    if not croniter.is_valid(schedule, strict=True) or re.search(r"\bR\b", schedule, re.IGNORECASE):
        raise ValueError(f'`{schedule}` is not a cron expression for set times. For 02:00 daily, write "0 2 * * *".')
    return schedule


Cron = Annotated[str, AfterValidator(_cron)]


def first_start(schedule: str, day: date) -> datetime:
    """The schedule's first start on this day, or else after it."""
    from croniter import croniter

    start: datetime = croniter(schedule, datetime.combine(day - timedelta(days=1), time.max)).get_next(datetime)
    return start


def last_start_before(schedule: str, moment: datetime) -> datetime:
    from croniter import croniter

    start: datetime = croniter(schedule, moment).get_prev(datetime)
    return start


def days_asked_for(day: date | None, first: date | None, last: date | None, prefix: str = "") -> list[date]:
    """A range's days, both ends included; none if no range is asked for. `prefix` starts the options' names."""
    if not (first or last):
        return []
    if day or not (first and last):
        raise ConfigError(f"give either `{prefix}day`, or both `{prefix}from` and `{prefix}to`")
    if first > last:
        raise ConfigError(f"`{prefix}from` is later than `{prefix}to`", "Swap them.")
    return [first + timedelta(days=number) for number in range((last - first).days + 1)]
