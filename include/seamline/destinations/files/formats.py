"""Writes rows as delimited text, JSON, NDJSON, Parquet or Avro. The same rows always give the same bytes."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, BinaryIO, Protocol, cast

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq

from seamline.config.exports import DELIMITERS, Export
from seamline.destinations.cells import DATETIME_FORMAT, as_text, flatten, guard_formulas, without_binary
from seamline.engine import hand_over
from seamline.errors import ConfigError, DataError
from seamline.lake.parts import BATCH_ROWS

# No number or date holds one of these, so polars' own quoting is enough.
_PLAIN_DELIMITERS = (",", "\t", "|", ";")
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


class FileFormat(Protocol):
    def write(self, frames: Iterable[pl.DataFrame], sink: BinaryIO) -> int:
        """Write one whole file, and return how many cells were kept from running as formulas."""


def file_format(export: Export, empty: pl.DataFrame, *, exact: bool) -> FileFormat:
    name = export.layout.format
    if name in ("parquet", "avro"):
        return (Parquet if name == "parquet" else Avro)(empty.to_arrow().schema)
    if name in ("json", "ndjson"):
        return Json() if name == "json" else Ndjson()
    return Delimited(export, empty.columns, exact=exact)


class Lines(io.RawIOBase):
    """Encoded rows, kept in the pieces that polars wrote: gathering them in one buffer is much slower."""

    def __init__(self, guarded: int = 0) -> None:
        self.pieces: list[bytes] = []
        self.guarded = guarded

    def write(self, piece: Any) -> int:
        self.pieces.append(bytes(piece))
        return len(piece)

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))


class TextFormat(ABC):
    """A file is `head`, then lines with `joint` between them, then `tail`."""

    head = joint = tail = b""

    @abstractmethod
    def lines(self, frame: pl.DataFrame) -> Lines: ...

    def write(self, frames: Iterable[pl.DataFrame], sink: BinaryIO) -> int:
        return self.write_lines(map(self.lines, frames), sink)

    def write_lines(self, chunks: Iterable[Lines], sink: BinaryIO) -> int:
        guarded: list[int] = []

        def write(chunk: Lines) -> None:
            sink.writelines([self.joint, *chunk.pieces] if guarded else chunk.pieces)
            guarded.append(chunk.guarded)

        sink.write(self.head)
        hand_over(chunks, write)
        sink.write(self.tail)
        return sum(guarded)


class Ndjson(TextFormat):
    def lines(self, frame: pl.DataFrame) -> Lines:
        lines = Lines()
        without_binary(frame).write_ndjson(cast(BinaryIO, lines))
        return lines


class Json(Ndjson):
    head, joint, tail = b"[\n", b",\n", b"\n]\n"

    def lines(self, frame: pl.DataFrame) -> Lines:
        lines = super().lines(frame)
        lines.pieces = [b"".join(lines.pieces)[:-1].replace(b"\n", self.joint)]
        return lines


class Delimited(TextFormat):
    def __init__(self, export: Export, columns: list[str], *, exact: bool) -> None:
        self._delimiter = export.delimiter or DELIMITERS[export.layout.format]
        self._quoting = export.quoting
        self._line_end = "\r\n" if export.line_end == "crlf" else "\n"
        self._exact = exact
        if export.header:
            self.head = b"".join(self.lines(pl.DataFrame([columns], schema=columns, orient="row")).pieces)

    def lines(self, frame: pl.DataFrame) -> Lines:
        frame, guarded = (frame, 0) if self._exact else guard_formulas(frame)
        # Times are in UTC, and are quicker to write with no zone.
        frame = without_binary(flatten(frame)).with_columns(pl.col(pl.Datetime("us", "UTC")).dt.replace_time_zone(None))
        native = self._quoting == "minimal" and self._delimiter in _PLAIN_DELIMITERS and frame.width > 1
        lines = Lines(guarded)
        (frame if native else self._joined(frame)).write_csv(
            cast(BinaryIO, lines),
            include_header=False,
            separator=self._delimiter if native else ",",
            line_terminator=self._line_end,
            quote_style="necessary" if native else "never",
            datetime_format=DATETIME_FORMAT,
        )
        return lines

    def _joined(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Each row as one text, for the settings that polars' writer lacks."""
        # A lone empty cell would make a blank line, which readers skip.
        null = '""' if self._quoting == "all" or (frame.width == 1 and self._quoting != "none") else ""
        cells = [self._quoted(values).fill_null(null) for values in frame]
        return pl.select(pl.concat_str([pl.lit(cell) for cell in cells], separator=self._delimiter))

    def _quoted(self, values: pl.Series) -> pl.Series:
        text = as_text(values)
        special = text.str.contains_any([*self._delimiter, "\r", "\n"])
        if self._quoting == "none":
            if special.any():
                raise DataError(
                    f"the column `{values.name}` holds the delimiter or a line end, which would break its row",
                    "Remove `quoting: none`, choose another delimiter, or clean the column in a query.",
                )
            return text
        quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
        if self._quoting == "minimal" or (self._quoting == "non_numeric" and values.dtype.is_numeric()):
            return quoted.zip_with(special | text.str.contains('"', literal=True) | (text == ""), text)
        return quoted


@dataclass
class Parquet:
    schema: pa.Schema

    def write(self, frames: Iterable[pl.DataFrame], sink: BinaryIO) -> int:
        with pq.ParquetWriter(sink, self.schema, compression="snappy", store_schema=False) as writer:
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
