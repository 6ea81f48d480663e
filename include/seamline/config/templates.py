"""Path templates and file patterns: text with `{{variable|filter:'argument'}}` placeholders, and wildcards."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from seamline.config.base import suggest
from seamline.config.joda import format_moment

Value = str | datetime
NULL = "__null__"
"""The text for a missing value. It passes through any filter."""
SAMPLE_DAY = datetime(2001, 2, 3, tzinfo=UTC)

_PLACEHOLDER = re.compile(r"\{\{(.*?)\}\}")
_FILTER = re.compile(r"""\|\s*(\w+)\s*(?::\s*(?:'(.*?)'|"(.*?)")\s*)?(?=\||$)""")
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
# Amperity's form is one Joda pattern, 'in/'yyyy-MM-dd'/orders_*.csv'. A name like o'brien.csv has no closing quote.
_JODA_FORM = re.compile(r"(?:'[^']*'|[yYMdDE]|[^A-Za-z'])*'")
_SAMPLE_DAYS = (date(2001, 2, 3), date(2002, 3, 5))


def has_placeholders(template: str) -> bool:
    return "{{" in template


def variables(template: str) -> list[str]:
    """The variables that a template uses, in order."""
    return [_parse(expression)[0] for expression in _PLACEHOLDER.findall(template)]


def render(template: str, values: Mapping[str, Value]) -> str:
    """Fill in a template. Raises ValueError for a faulty one, so rendering with sample values validates it."""
    if re.search(r"\{\{|\}\}", _PLACEHOLDER.sub("", template)):
        raise ValueError("a placeholder is not closed. Write each as {{...}}.")
    return _PLACEHOLDER.sub(lambda match: _evaluate(match[1], values), template)


def _parse(expression: str) -> tuple[str, str]:
    """The variable and its filters. Amperity's own examples leave out `now` before a filter."""
    straight = expression.translate(_STRAIGHT_QUOTES).strip()
    name, bar, rest = straight.partition("|")
    if ":" in name or name.strip() == "next_day":
        return "now", f"|{straight}"
    return name.strip() or "now", bar + rest


def _evaluate(expression: str, values: Mapping[str, Value]) -> str:
    name, filters = _parse(expression)
    if name not in values:
        raise ValueError(f"`{name}` is not a variable here. {suggest(name, values)}")
    if _FILTER.sub("", filters).strip():
        raise ValueError(f"cannot read the filters in `{expression}`. Write them like |format:'yyyy-MM-dd'.")
    value = values[name]
    if value is NULL:
        return NULL
    for filter_name, single_quoted, double_quoted in _FILTER.findall(filters):
        if not isinstance(value, datetime):
            raise ValueError(f"`{filter_name}` needs a date, but gets text in `{expression}`. Put `format` last.")
        value = _apply(filter_name, single_quoted or double_quoted, value)
    return value.date().isoformat() if isinstance(value, datetime) else value


def _apply(name: str, argument: str, moment: datetime) -> Value:
    if name == "next_day":
        return moment + timedelta(days=1)
    if name not in ("format", "local"):
        raise ValueError(f"`{name}` is not a filter. {suggest(name, ('format', 'local', 'next_day'))}")
    if not argument:
        raise ValueError(f"`{name}` needs an argument, like format:'yyyy-MM-dd' or local:'Europe/Paris'.")
    if name == "format":
        return format_moment(moment, argument)
    try:
        return moment.astimezone(ZoneInfo(argument))
    except (KeyError, OSError, ValueError):
        raise ValueError(f"`{argument}` is not a time zone. Use an IANA name, like Europe/Paris.") from None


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


def _valid_pattern(pattern: str) -> str:
    path = pattern_for_day(pattern, _SAMPLE_DAYS[0])
    if not path.strip("./") or path.startswith("/") or ".." in path.split("/"):
        raise ValueError("a pattern is a path under the courier's `url`. Remove the leading `/` or the `..`.")
    if path != _fill(pattern, datetime.combine(_SAMPLE_DAYS[0], time(13, 14, 15), UTC)):
        raise ValueError("a day has no time. The month is `MM`, since `mm` is the minute; write `*` for a time.")
    return pattern


Pattern = Annotated[str, AfterValidator(_valid_pattern)]
