"""File patterns: a path with wildcards and, optionally, the date."""

import re
from datetime import UTC, date, datetime, time
from typing import Annotated

from pydantic import AfterValidator

from seamline.config.joda import format_moment
from seamline.config.templates import has_placeholders, render

# Amperity's form is one Joda pattern, 'in/'yyyy-MM-dd'/orders_*.csv'. A name like o'brien.csv has no closing quote.
_JODA_FORM = re.compile(r"(?:'[^']*'|[yYMdDE]|[^A-Za-z'])*'")
_SAMPLE_DAYS = (date(2001, 2, 3), date(2002, 3, 5))


def pattern_for_day(pattern: str, day: date) -> str:
    """The pattern with its date filled in and its wildcards left."""
    return _fill(pattern, datetime.combine(day, time(), UTC))


def _fill(pattern: str, moment: datetime) -> str:
    if has_placeholders(pattern):
        return render(pattern, {"day": moment})
    if "'" in pattern and _JODA_FORM.fullmatch(pattern + "'"):
        return format_moment(moment, pattern)
    return pattern


def is_dated(pattern: str) -> bool:
    first, second = (pattern_for_day(pattern, day) for day in _SAMPLE_DAYS)
    return first != second


def _valid(pattern: str) -> str:
    path = pattern_for_day(pattern, _SAMPLE_DAYS[0])
    if not path.strip("./") or path.startswith("/") or ".." in path.split("/"):
        raise ValueError("a pattern is a path under the courier's `url`. Remove the leading `/` or the `..`.")
    if path != _fill(pattern, datetime.combine(_SAMPLE_DAYS[0], time(13, 14, 15), UTC)):
        raise ValueError("a day has no time. The month is `MM`, since `mm` is the minute; write `*` for a time.")
    return pattern


Pattern = Annotated[str, AfterValidator(_valid)]
