"""Turns days and texts into the times of statements."""

from datetime import date, timedelta

import polars as pl

_REST_OF_DAY = timedelta(days=1) - timedelta(microseconds=1)
_ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f %#z")
_REAL_DAYS = date(1970, 1, 3), date(9998, 12, 30)


def unless_placeholder(time: pl.Expr) -> pl.Expr:
    """A date or datetime; null for those that systems write for none, such as 1900-01-01, 1970-01-01 or 9999-12-31."""
    return pl.when(time.dt.date().is_between(*_REAL_DAYS)).then(time)


def within_day(day: pl.Expr, is_negative: pl.Expr, zone: str) -> pl.Expr:
    """The time of a statement of which only the day is known: a no comes last in it, and a yes first."""
    midnight = day.cast(pl.Datetime("us"))
    return _in_zone(pl.when(is_negative).then(midnight + _REST_OF_DAY).otherwise(midnight), zone)


def from_iso(text: pl.Expr, is_negative: pl.Expr, zone: str) -> pl.Expr:
    """The time in a text column; null unless it is in ISO 8601."""
    text = text.str.strip_chars().str.replace("T", " ", literal=True)
    zoned = (text.str.to_datetime(each, time_unit="us", time_zone="UTC", strict=False) for each in _ISO_FORMATS)
    clock = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    day = text.str.to_date("%Y-%m-%d", strict=False)
    return pl.coalesce(*zoned, _in_zone(clock, zone), within_day(day, is_negative, zone))


def _in_zone(clock: pl.Expr, zone: str) -> pl.Expr:
    local = clock.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return pl.coalesce(local.dt.convert_time_zone("UTC"), clock.dt.replace_time_zone("UTC"))
