"""Figures as people read them."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

from seamline.context import counted

_SPANS = (("d", "h", 86_400, 3600), ("h", "min", 3600, 60), ("min", "s", 60, 1))


def duration(seconds: float) -> str:
    """A span of time, like `2 h 5 min` or `0.4 s`."""
    for large, small, in_large, in_small in _SPANS:
        whole, rest = divmod(round(seconds), in_large)
        if 0 < whole < 10 and rest >= in_small:
            return f"{whole} {large} {rest // in_small} {small}"
        if whole:
            return f"{whole} {large}"
    return f"{seconds:.{0 if seconds >= 10 else 1}f} s"


def size(count: float) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= factor:
            return f"{count / factor:,.1f} {unit}"
    return f"{count:.0f} B"


def clock(moment: datetime, timezone: str, day: date | None = None) -> str:
    """The time in the zone, with its date unless that is `day`."""
    local = moment.astimezone(ZoneInfo(timezone))
    return f"{local:%H:%M}" if local.date() == day else f"{local.day} {local:%b %H:%M}"


def freshness(newest: date | None, day: date) -> str:
    if newest is None:
        return "never loaded"
    return "fresh" if newest == day else f"{counted((day - newest).days, 'day')} old"
