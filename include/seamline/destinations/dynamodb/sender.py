"""Delivers rows to DynamoDB tables, as items."""

from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from typing import Any

import msgspec
import polars as pl

from seamline.destinations.base import CHANGE_TYPE
from seamline.destinations.batches import BatchSender, EncodedBatch
from seamline.destinations.dynamodb import DynamoDbSettings
from seamline.destinations.dynamodb.attributes import MOST_DEPTH, attributes, depth, item_size, size
from seamline.destinations.dynamodb.client import DynamoDbClient, Key
from seamline.destinations.sending import ExportRun, Outgoing
from seamline.engine import Frames
from seamline.errors import ConfigError, DataError

_ITEM_BYTES = 400 << 10
_KEY_BYTES = (2048, 1024)
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(float_hook=Decimal).decode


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

    def encode(self, outgoing: Outgoing, frames: Frames) -> Iterator[list[bytes]]:
        key = {name: _key_type(name, outgoing.empty.schema[name]) for name in outgoing.key}
        self._check_table(outgoing, key)
        parsed = [name for name in self.run.export.parse_json if outgoing.empty.schema.get(name) == pl.String]
        for frame in frames:
            # A 32-bit 0.1 would become 0.10000000149 if it were not widened through text.
            widened = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
            try:
                yield [_request(row, key, parsed, is_change=outgoing.is_changes) for row in widened.to_dicts()]
            except DataError as error:
                error.cause = f"a row of `{outgoing.table}` {error.cause}"
                raise

    def send(self) -> dict[str, int]:
        for table, key in self._missing.items():
            self._client.create(table, key)
        return super().send()

    def post(self, batch: EncodedBatch) -> None:
        self._client.write(batch.outgoing.target, batch.items)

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
    # Measuring an item is slow, and it is never larger than its request.
    if len(request) > _ITEM_BYTES and item_size(item) > _ITEM_BYTES:
        largest = max(item, key=lambda name: size(item[name]))
        raise DataError(f"is over DynamoDB's 400 KB for an item; its largest column is `{largest}`", remedy)
    if parsed and max(map(depth, item.values())) > MOST_DEPTH:
        raise DataError(f"is nested deeper than DynamoDB's {MOST_DEPTH} levels", remedy)
    return request
