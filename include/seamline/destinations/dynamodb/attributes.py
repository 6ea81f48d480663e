"""Values as DynamoDB's typed attributes, and the room that they take there."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

Attribute = dict[str, Any]

MOST_DEPTH = 32
_MOST_DIGITS = 38
_EXPONENTS = range(-130, 126)


def attributes(fields: dict[Any, Any]) -> dict[str, Attribute]:
    """An item or a map. Nulls are left out, since an index on an attribute refuses them."""
    return {
        str(name) or "__empty__": _BY_TYPE[type(value)](value) for name, value in fields.items() if value is not None
    }


def _number(value: Decimal) -> Attribute:
    """A number, or text for what a DynamoDB number cannot hold, such as NaN."""
    if value.is_zero():
        return {"N": "0"}
    fits = value.is_finite() and value.adjusted() in _EXPONENTS and len(value.as_tuple().digits) <= _MOST_DIGITS
    return {"N" if fits else "S": str(value)}


def _moment(value: datetime) -> Attribute:
    """A time as text of a fixed width, so that it sorts by time."""
    return {"S": f"{value.replace(tzinfo=None).isoformat(timespec='microseconds')}Z"}


_BY_TYPE: dict[type, Callable[[Any], Attribute]] = {
    str: lambda value: {"S": value},
    bool: lambda value: {"BOOL": value},
    int: lambda value: _number(Decimal(value)),
    float: lambda value: _number(Decimal(repr(value))),
    Decimal: _number,
    bytes: lambda value: {"B": value},
    datetime: _moment,
    date: lambda value: {"S": value.isoformat()},
    time: lambda value: {"S": value.isoformat()},
    timedelta: lambda value: {"N": repr(value.total_seconds())},
    dict: lambda value: {"M": attributes(value)},
    list: lambda value: {"L": [_BY_TYPE[type(item)](item) for item in value]},
    type(None): lambda _: {"NULL": True},
}


def item_size(item: dict[str, Attribute]) -> int:
    return sum(len(name.encode()) + size(attribute) for name, attribute in item.items())


def size(attribute: Attribute) -> int:
    ((kind, value),) = attribute.items()
    if kind == "M":
        return 3 + len(value) + item_size(value)
    if kind == "L":
        return 3 + len(value) + sum(map(size, value))
    if kind == "N":
        return 2 + len(value) // 2
    return len(value.encode()) if kind == "S" else len(value) if kind == "B" else 1


def depth(attribute: Attribute) -> int:
    inner = attribute["M"].values() if "M" in attribute else attribute.get("L", ())
    return 1 + max(map(depth, inner), default=0)
