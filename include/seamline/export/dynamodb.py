"""Delivers rows to DynamoDB tables, as items."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from decimal import Decimal
from typing import Any

import msgspec
import polars as pl

from seamline.config.services import DynamoDb
from seamline.context import Context
from seamline.engine import Frames
from seamline.errors import ConfigError, DataError
from seamline.export.attributes import MOST_DEPTH, attributes, depth, item_size, size
from seamline.export.batches import Batch, BatchSender
from seamline.export.check import CHANGE_TYPE
from seamline.export.dynamodb_client import DynamoDbClient, Key
from seamline.export.history.records import Records
from seamline.export.select import Outgoing

_ITEM_BYTES = 400 << 10
_KEY_BYTES = (2048, 1024)
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(float_hook=Decimal).decode


class DynamoDbSender(BatchSender):
    """Puts and deletes are by key, so making one twice does no harm."""

    most_items, most_bytes, threads = 1000, 8 << 20, 8

    def __init__(self, context: Context, name: str, settings: DynamoDb, records: Records, stack: ExitStack) -> None:
        super().__init__(context, name, records, stack)
        client = context.connections.dynamodb(settings.connection)
        self._client = DynamoDbClient(stack.enter_context(closing(client)), settings.connection)
        self._may_create = settings.create
        self._missing: dict[str, Key] = {}
        self.place = f"{', '.join(map(self.export.target_of, self.export.tables))} in DynamoDB"

    def encode(self, outgoing: Outgoing, frames: Frames) -> Iterator[list[bytes]]:
        key = {name: _key_type(name, outgoing.empty.schema[name]) for name in self.key_of(outgoing)}
        self._check_table(outgoing, key)
        parsed = [name for name in self.export.parse_json if outgoing.empty.schema.get(name) == pl.String]
        for frame in frames:
            # Widened through text, 0.1 stays 0.1.
            widened = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
            try:
                yield [_request(row, key, parsed, is_change=bool(outgoing.key)) for row in widened.to_dicts()]
            except DataError as error:
                error.cause = f"a row of `{outgoing.table}` {error.cause}"
                raise

    def send(self) -> dict[str, int]:
        for table, key in self._missing.items():
            self._client.create(table, key)
        return super().send()

    def post(self, batch: Batch) -> None:
        self._client.write(batch.target, batch.items)

    def _check_table(self, outgoing: Outgoing, key: Key) -> None:
        table = outgoing.target
        if found := self._client.key_of(table):
            if list(found.items()) != list(key.items()):
                raise ConfigError(
                    f"the DynamoDB table `{table}` has the key {_shown(found)}, and the export has {_shown(key)}",
                    "Set `key` to the table's partition key and sort key, or name another `target`.",
                )
        elif not outgoing.is_whole:
            remedy = "Send it once with `send: full` to fill a new one."
            raise ConfigError(f"the DynamoDB table `{table}` has gone, with the rows of earlier deliveries", remedy)
        elif not self._may_create:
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


def _request(row: dict[str, Any], key: Key, parsed: list[str], *, is_change: bool) -> bytes:
    if is_change and row.pop(CHANGE_TYPE) == "removed":
        return _encode({"DeleteRequest": {"Key": attributes({name: row[name] for name in key})}})
    name = ""
    try:
        for name in parsed:
            row[name] = _decode(row[name]) if row[name] else None
        item = attributes(row)
    except (msgspec.DecodeError, RecursionError):
        raise DataError(
            f"has text in `{name}` that is not JSON", "Correct it, or take it out of `parse_json`."
        ) from None
    request = _encode({"PutRequest": {"Item": item}})
    remedy = "Shorten or leave out such rows in a query, or send fewer `columns`."
    for name, limit in zip(key, _KEY_BYTES, strict=False):
        if size(item[name]) > limit:
            raise DataError(f"has over {limit:,} bytes in `{name}`, the most for that part of a DynamoDB key", remedy)
    # A request is never smaller than its item.
    if len(request) > _ITEM_BYTES and item_size(item) > _ITEM_BYTES:
        largest = max(item, key=lambda name: size(item[name]))
        raise DataError(f"is over DynamoDB's 400 KB for an item; its largest column is `{largest}`", remedy)
    if parsed and max(map(depth, item.values())) > MOST_DEPTH:
        raise DataError(f"is nested deeper than DynamoDB's {MOST_DEPTH} levels", remedy)
    return request
