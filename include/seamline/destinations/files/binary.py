"""Parquet and Avro: formats that keep the columns' types."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any, BinaryIO

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq

from seamline.engine import hand_over
from seamline.errors import ConfigError
from seamline.lake.parts import BATCH_ROWS

# Avro's marker is random by default, which would make a retry's bytes differ.
_SYNC_MARKER = bytes.fromhex("9f3c1be07a5d48c6b2e4d1087f6a35c9")
_AVRO_BLOCK_ROWS = 1000
_AVRO_TYPES: list[tuple[Any, Any]] = [
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_integer, "long"),
    (pa.types.is_floating, "double"),
    (pa.types.is_large_string, "string"),
    (pa.types.is_large_binary, "bytes"),
    (pa.types.is_date, {"type": "int", "logicalType": "date"}),
    (pa.types.is_timestamp, {"type": "long", "logicalType": "timestamp-micros"}),
]


class Parquet:
    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema

    def write(self, frames: Iterable[pl.DataFrame], sink: BinaryIO) -> int:
        with pq.ParquetWriter(sink, self._schema, compression="snappy", store_schema=False) as writer:
            hand_over(map(pl.DataFrame.to_arrow, _row_groups(frames, BATCH_ROWS)), writer.write_table)
        return 0


def _row_groups(frames: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """The rows in groups of one size, so that they give the same bytes however an engine cut them."""
    pending = None
    for frame in frames:
        pending = frame if pending is None else pl.concat([pending, frame])
        while len(pending) >= rows:
            yield pending[:rows].rechunk()
            pending = pending[rows:]
    if pending is not None and len(pending):
        yield pending.rechunk()


class Avro:
    def __init__(self, schema: pa.Schema) -> None:
        self._numbers = count()
        self._schema = self._record(schema)
        self._is_flat = not any(map(pa.types.is_nested, schema.types))

    def write(self, frames: Iterable[pl.DataFrame], sink: BinaryIO) -> int:
        from fastavro.write import Writer

        writer = Writer(sink, self._schema, codec="deflate", sync_marker=_SYNC_MARKER)
        groups = _row_groups(frames, _AVRO_BLOCK_ROWS)
        if self._is_flat:
            hand_over(chain.from_iterable(map(_avro_blocks, groups)), writer.write_block)
        else:
            for frame in groups:
                for row in frame.iter_rows(named=True):
                    writer.write(row)
        writer.flush()
        return 0

    def _record(self, fields: Iterable[pa.Field]) -> dict[str, Any]:
        name = f"Row{next(self._numbers) or ''}"
        described = [{"name": _avro_name(f.name), "type": self._nullable(f.type), "default": None} for f in fields]
        return {"type": "record", "name": name, "fields": described}

    def _nullable(self, kind: pa.DataType) -> list[Any]:
        return ["null", self._type(kind)]

    def _type(self, kind: pa.DataType) -> Any:
        if pa.types.is_decimal(kind):
            return {"type": "bytes", "logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}
        if pa.types.is_struct(kind):
            return self._record(kind)
        if pa.types.is_map(kind) and pa.types.is_large_string(kind.key_type):
            return {"type": "map", "values": self._nullable(kind.item_type)}
        if pa.types.is_large_list(kind):
            return {"type": "array", "items": self._nullable(kind.value_type)}
        for matches, avro_type in _AVRO_TYPES:
            if matches(kind):
                return avro_type
        raise ConfigError(f"Avro has no type for {kind}", "Cast that column in a query, or export Parquet.")


def _avro_blocks(frame: pl.DataFrame) -> Iterator[Any]:
    """Flat rows as Avro blocks. polars encodes them many times as fast as fastavro, but cannot write our header."""
    from fastavro import block_reader

    plain = frame.with_columns(pl.col(pl.Date).cast(pl.Int64), pl.col(pl.Datetime).dt.epoch("us"))
    plain = plain.cast({cs.integer(): pl.Int64, cs.float(): pl.Float64})
    plain = plain.with_columns(map(_decimal_bytes, plain.select(cs.decimal())))
    plain.write_avro(file := io.BytesIO(), name="Row")
    return iter(block_reader(io.BytesIO(file.getvalue())))


def _decimal_bytes(values: pl.Series) -> pl.Series:
    """Decimals as Avro's bytes. polars leaves no room for the sign, so its 327.68 would be read as -327.68."""
    digits = values.to_physical().to_list()
    encoded = [None if each is None else each.to_bytes(each.bit_length() // 8 + 1, signed=True) for each in digits]
    return pl.Series(values.name, encoded, pl.Binary)


def _avro_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ConfigError(
            f"Avro does not allow a field named `{name}`",
            "Rename it in a query, using letters, digits and underscores.",
        )
    return name
