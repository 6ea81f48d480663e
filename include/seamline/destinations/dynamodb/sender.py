"""Delivers rows to DynamoDB tables, as items of typed attributes that keep within its limits."""

from collections.abc import Callable
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import msgspec
import polars as pl

from seamline.destinations.base import CHANGE_TYPE
from seamline.destinations.batches import BatchSender, EncodedBatch, grouped
from seamline.destinations.dynamodb import DynamoDbSettings
from seamline.destinations.dynamodb.client import DynamoDbClient, Key
from seamline.destinations.sending import ExportRun, Outgoing
from seamline.errors import ConfigError, DataError

_CALL_ITEMS, _CALL_BYTES = 25, 15_000_000
_ITEM_BYTES = 400 << 10
_KEY_BYTES = (2048, 1024)
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
MOST_DEPTH = 32
_MOST_DIGITS = 38
_EXPONENTS = range(-130, 126)
Attribute = dict[str, Any]


class DynamoDbSender(BatchSender[DynamoDbSettings]):
    """Puts and deletes are by key, so making one twice does no harm."""

    most_items, most_bytes, threads = 1000, 8 << 20, 8

    def __init__(self, run: ExportRun, settings: DynamoDbSettings) -> None:
        super().__init__(run, settings)
        self.place = f"{', '.join(run.export.targets)} in DynamoDB"
        connection = settings.dynamodb.connection
        client = run.stack.enter_context(closing(run.context.connections.dynamodb(connection)))
        self._client = DynamoDbClient(client, connection)
        self._missing: dict[str, Key] = {}

    def prepare(self, tables: list[Outgoing]) -> None:
        for outgoing in tables:
            self._check_table(outgoing)
        super().prepare(tables)

    def encode(self, outgoing: Outgoing, frame: pl.DataFrame) -> list[bytes]:
        parsed = [name for name in self.run.export.parse_json if frame.schema.get(name) == pl.String]
        # A 32-bit 0.1 would become 0.10000000149 if it were not widened through text.
        widened = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
        return [_request(row, outgoing, parsed) for row in widened.to_dicts()]

    def send(self) -> dict[str, int]:
        for table, key in self._missing.items():
            self._client.create(table, key)
        return super().send()

    def post(self, batch: EncodedBatch) -> None:
        for requests in grouped(batch.items, _CALL_ITEMS, _CALL_BYTES):
            self._client.write(batch.outgoing.target, requests)

    def _check_table(self, outgoing: Outgoing) -> None:
        table, key = outgoing.target, {name: _key_type(name, outgoing.empty.schema[name]) for name in outgoing.key}
        if found := self._client.key_of(table):
            if list(found.items()) != list(key.items()):
                raise ConfigError(
                    f"the DynamoDB table `{table}` has the key {_shown(found)}, and the export has {_shown(key)}",
                    "Set `key` to the table's partition key and sort key, or name another `target`.",
                )
        elif not outgoing.is_whole:
            remedy = "Send it once with `send: full` to fill a new one."
            raise ConfigError(f"the DynamoDB table `{table}` has gone, with the rows of earlier deliveries", remedy)
        elif not self.settings.dynamodb.create:
            remedy = "Create it, or set `create: true` on the destination. Check the connection's region too."
            raise ConfigError(f"DynamoDB has no table named `{table}`", remedy)
        else:
            self._missing[table] = key


def _key_type(name: str, kind: pl.DataType) -> str:
    if kind.is_integer() or kind.is_decimal():
        return "N"
    if kind in (pl.String, pl.Date, pl.Datetime, pl.Binary):
        return "B" if kind == pl.Binary else "S"
    raise ConfigError(f"`{name}` cannot be part of a DynamoDB key", "Cast it to text or a decimal in a query.")


def _shown(key: Key) -> str:
    return " + ".join(f"{name} ({kind})" for name, kind in key.items())


def _request(row: dict[str, Any], outgoing: Outgoing, parsed: list[str]) -> bytes:
    """The row as a put or a delete, in JSON. The columns in `parsed` hold JSON text."""
    if outgoing.is_changes and row.pop(CHANGE_TYPE) == "removed":
        return _encode({"DeleteRequest": {"Key": _attributes({name: row[name] for name in outgoing.key})}})
    a_row, name = f"a row of `{outgoing.table}`", ""
    try:
        for name in parsed:
            row[name] = _decode(row[name]) if row[name] else None
        item = _attributes(row)
    except (msgspec.DecodeError, RecursionError):
        remedy = "Correct it, or take it out of `parse_json`."
        raise DataError(f"{a_row} has text in `{name}` that is not JSON", remedy) from None
    request = _encode({"PutRequest": {"Item": item}})
    remedy = "Shorten or leave out such rows in a query, or send fewer `columns`."
    for name, limit in zip(outgoing.key, _KEY_BYTES, strict=False):
        if _size(item[name]) > limit:
            cause = f"{a_row} has over {limit:,} bytes in `{name}`, the most for that part of a DynamoDB key"
            raise DataError(cause, remedy)
    # Measuring an item is slow, and it is never larger than its request.
    if len(request) > _ITEM_BYTES and _item_size(item) > _ITEM_BYTES:
        largest = max(item, key=lambda name: _size(item[name]))
        raise DataError(f"{a_row} is over DynamoDB's 400 KB for an item; its largest column is `{largest}`", remedy)
    if parsed and max(map(_depth, item.values())) > MOST_DEPTH:
        raise DataError(f"{a_row} is nested deeper than DynamoDB's {MOST_DEPTH} levels", remedy)
    return request


def _attributes(fields: dict[Any, Any]) -> dict[str, Attribute]:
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
    dict: lambda value: {"M": _attributes(value)},
    list: lambda value: {"L": [_BY_TYPE[type(item)](item) for item in value]},
    type(None): lambda _: {"NULL": True},
}


def _item_size(item: dict[str, Attribute]) -> int:
    return sum(len(name.encode()) + _size(attribute) for name, attribute in item.items())


def _size(attribute: Attribute) -> int:
    ((kind, value),) = attribute.items()
    if kind == "M":
        return 3 + len(value) + _item_size(value)
    if kind == "L":
        return 3 + len(value) + sum(map(_size, value))
    if kind == "N":
        return 2 + len(value) // 2
    return len(value.encode()) if kind == "S" else len(value) if kind == "B" else 1


def _depth(attribute: Attribute) -> int:
    inner = attribute["M"].values() if "M" in attribute else attribute.get("L", ())
    return 1 + max(map(_depth, inner), default=0)
