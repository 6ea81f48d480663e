"""Adds intervals of days, hours, minutes and seconds as Spark does: whole days on the local clock, then the rest."""

from sqlglot import exp

from seamline.sql.dialect import template
from seamline.sql.rewrite.functions import days_later

_DAY_TIME = tuple(f"interval {unit}" for unit in ("day", "hour", "minute", "second"))
_MICROSECONDS_A_DAY = 86_400 * 10**6


def add_interval(node: exp.Binary, kinds: list[str]) -> exp.Expr | None:
    """`kinds` are the types of the node's two sides."""
    moment, interval = node.left, node.right
    if isinstance(node, exp.Add) and kinds[0].startswith("interval"):
        moment, interval, kinds = interval, moment, kinds[::-1]
    if not isinstance(node, exp.Add | exp.Sub) or not kinds[1].startswith(_DAY_TIME):
        return None
    if kinds[0] != "timestamp" and (kinds[0] != "date" or _is_in_days(interval)):
        return None
    sign = "-" if isinstance(node, exp.Sub) else ""
    length = template(f"({sign}unix_micros(timestamp_micros(0) + :a))", a=interval)
    later = days_later(moment, template(f"(:a DIV {_MICROSECONDS_A_DAY})", a=length), "DAY")
    assert later
    rest = template(f"(:a % {_MICROSECONDS_A_DAY})", a=length)
    return template("CAST(timestamp_micros(unix_micros(:a) + :b) AS TIMESTAMP)", a=later, b=rest)


def between(node: exp.Sub) -> exp.Expr:
    """One timestamp less another, on the local clock."""
    local = "from_utc_timestamp(:{}, current_timezone())"
    return template(f"({local.format('a')} - {local.format('b')})", a=node.left, b=node.right)


def _is_in_days(interval: exp.Expr) -> bool:
    """Only such an interval leaves a date a date. The engine's types do not tell them apart."""
    interval = interval.unnest()
    if isinstance(interval, exp.Add | exp.Sub | exp.Neg):
        return all(map(_is_in_days, interval.iter_expressions()))
    return isinstance(interval, exp.Interval) and interval.text("unit").upper().removesuffix("S") in ("DAY", "WEEK")
