"""Joda date patterns such as `yyyy-MM-dd`, which no Python library reads. `YYYY` is the calendar year here."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_TOKEN = re.compile(r"'(?P<quoted>(?:[^']|'')*)'(?!')|(?P<field>(?P<letter>[A-Za-z])(?P=letter)*)|(?P<plain>[^'])")


class Token(NamedTuple):
    """A field of a date pattern, such as `yyyy`, or literal text."""

    text: str
    is_field: bool


def _year(moment: datetime, width: int) -> str:
    return f"{moment.year % 100:02}" if width == 2 else f"{moment.year:0{width}}"


def _month(moment: datetime, width: int) -> str:
    name = MONTHS[moment.month - 1]
    return f"{moment.month:0{width}}" if width < 3 else name[:3] if width == 3 else name


def _zone(moment: datetime, width: int) -> str:
    offset = moment.strftime("%z")
    return offset if width == 1 else f"{offset[:3]}:{offset[3:]}" if width == 2 else str(moment.tzinfo)


_FIELDS: dict[str, Callable[[datetime, int], str]] = {
    "y": _year,
    "Y": _year,
    "M": _month,
    "d": lambda moment, width: f"{moment.day:0{width}}",
    "D": lambda moment, width: f"{moment.timetuple().tm_yday:0{width}}",
    "E": lambda moment, width: _DAYS[moment.weekday()][: 3 if width < 4 else None],
    "H": lambda moment, width: f"{moment.hour:0{width}}",
    "h": lambda moment, width: f"{moment.hour % 12 or 12:0{width}}",
    "a": lambda moment, width: "AM" if moment.hour < 12 else "PM",
    "m": lambda moment, width: f"{moment.minute:0{width}}",
    "s": lambda moment, width: f"{moment.second:0{width}}",
    "S": lambda moment, width: f"{moment.microsecond:06}".ljust(width, "0")[:width],
    "Z": _zone,
    "X": lambda moment, width: _zone(moment, 2 if width > 2 else 1),
}


def tokens(pattern: str) -> Iterator[Token]:
    """Split a pattern into fields and literal text. Raises ValueError for a pattern that is not valid."""
    position = 0
    while position < len(pattern):
        match = _TOKEN.match(pattern, position)
        if not match:
            raise ValueError(f"the date pattern `{pattern}` has an unclosed quote. Close it, or write '' for a quote.")
        if match["field"] and match["letter"] not in _FIELDS:
            raise ValueError(
                f"`{match['letter']}` in the date pattern `{pattern}` is not a date field. "
                f"Put plain letters in single quotes; the fields are {' '.join(_FIELDS)}."
            )
        if match["field"]:
            yield Token(match["field"], is_field=True)
        else:
            yield Token(match["plain"] or match["quoted"].replace("''", "'") or "'", is_field=False)
        position = match.end()


def format_moment(moment: datetime, pattern: str) -> str:
    fields = {text for text, is_field in tokens(pattern) if is_field}
    if "DD" in fields and any(text[0] == "M" for text in fields):
        raise ValueError(f"`DD` in the date pattern `{pattern}` is the day of the year. Write dd for the month's.")
    if re.fullmatch(r"(?i:y+|d+)(\W?)mm\1(?i:y+|d+)", pattern):
        raise ValueError(f"the date pattern `{pattern}` has no month. The month is `MM`, since `mm` is the minute.")
    return "".join(_FIELDS[text[0]](moment, len(text)) if is_field else text for text, is_field in tokens(pattern))
