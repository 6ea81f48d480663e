"""Path templates: literal text with `{{variable|filter:'argument'}}` placeholders."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from seamline.config.base import suggest
from seamline.config.joda import format_moment

Value = str | datetime
NULL = "__null__"
"""Stands for a missing value, and passes through any filter."""
SAMPLE_DAY = datetime(2001, 2, 3, tzinfo=UTC)

_PLACEHOLDER = re.compile(r"\{\{(.*?)\}\}")
_FILTER = re.compile(r"""\|\s*(\w+)\s*(?::\s*(?:'(.*?)'|"(.*?)")\s*)?(?=\||$)""")
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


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
