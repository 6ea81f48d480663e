"""What is learnt from rows as they pass: their fingerprint, and the greatest watermark."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl
import pyarrow as pa
import xxhash

from seamline.errors import ConfigError
from seamline.formats import BadRow, header_key
from seamline.formats.spelling import as_text
from seamline.sources.pull.job import Pulled
from seamline.sources.pull.watermarks import Watermark, parse_mark, position

_HASHED_AS_THEY_ARE = (pa.types.is_string, pa.types.is_integer, pa.types.is_float64, pa.types.is_boolean)
_WINDOW = {"position": pl.Int128, "hash": pl.Int128}


class Tally:
    """A fingerprint is the sum of its rows' hashes, so neither their order nor their pages matter."""

    def __init__(self, watermark: Watermark | None = None, cursor: str | None = None) -> None:
        self.rows = 0
        self._fingerprint = 0
        self._watermark = watermark
        self._cursor = cursor if watermark else None
        self._has_marks = False
        self._window = pl.DataFrame(schema=_WINDOW)
        """The hashes of the rows that the next pull will bring again, summed by position."""

    def add(self, batch: pa.RecordBatch, bad: Sequence[BadRow] = ()) -> None:
        self.rows += batch.num_rows + len(bad)
        self._fingerprint += sum(xxhash.xxh3_64_intdigest(row.text.encode(errors="replace")) for row in bad)
        if batch.num_rows:
            hashes = _row_hashes(batch)
            self._fingerprint += int(hashes.sum())
            if self._watermark:
                self._track(self._watermark, batch, hashes)

    def result(self, suffix: str) -> Pulled:
        if not self._watermark:
            return Pulled(suffix, _version(self._fingerprint), not self.rows)
        return Pulled(suffix, _version(self._fingerprint), not self.rows, True, self._cursor, self._echoes())

    def require_marks(self) -> None:
        if self._watermark and self.rows and not self._has_marks:
            raise ConfigError(
                f"no row has a number or an ISO 8601 time in `{self._watermark.column}`",
                "Check `incremental.column` against the rows.",
            )

    def _track(self, watermark: Watermark, batch: pa.RecordBatch, hashes: pl.Series) -> None:
        names = [name for name in batch.schema.names if header_key(name) == header_key(watermark.column)]
        marks = batch[names[0]] if names else pa.nulls(batch.num_rows)
        positions = _positions(marks)
        if marked := positions.count():
            self._has_marks = True
            typical = positions.arg_sort(nulls_last=True)[(marked - 1) // 2]
            ceiling = watermark.ceiling(parse_mark(as_text(marks[typical].as_py())))
            past = positions if ceiling is None else positions.set(positions > ceiling, None)
            top = past.arg_max()
            if top is not None and (self._cursor is None or past[top] > position(parse_mark(self._cursor))):
                self._cursor = as_text(marks[top].as_py())
        window = self._window.vstack(pl.DataFrame({"position": positions, "hash": hashes}))
        if (bound := self._bound()) is not None:
            window = window.filter((pl.col("position") >= bound).fill_null(True))
        self._window = window.group_by("position").sum()

    def _bound(self) -> int | None:
        return position(parse_mark(self._watermark.since(self._cursor))) if self._watermark and self._cursor else None

    def _echoes(self) -> tuple[str, ...]:
        """A source may or may not send the rows at the very bound, and those with no watermark."""
        if (bound := self._bound()) is None:
            return ()
        tests = (pl.col("position") >= bound, pl.col("position") > bound)
        windows = (self._window.filter(test.fill_null(unmarked)) for test in tests for unmarked in (True, False))
        return tuple(sorted({_version(int(window["hash"].sum())) for window in windows}))


def _version(fingerprint: int) -> str:
    return f"{fingerprint:x}"


def _row_hashes(batch: pa.RecordBatch) -> pl.Series:
    """A null counts as an absent column, since batches of JSON differ in those."""
    total = pl.zeros(batch.num_rows, pl.UInt64, eager=True)
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        values, named = pl.Series(_hashable(column)), xxhash.xxh3_64_intdigest(name.encode(errors="replace"))
        total += (values.hash() ^ pl.Series([named], dtype=pl.UInt64)).hash() * values.is_not_null().cast(pl.UInt64)
    return total.hash().cast(pl.Int128)


def _hashable(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.int64())
    if any(is_kind(column.type) for is_kind in _HASHED_AS_THEY_ARE):
        return column
    with suppress(pa.ArrowException):
        return column.cast(pa.string())
    return pa.array([None if value is None else repr(value) for value in column.to_pylist()], pa.string())


def _positions(marks: pa.Array) -> pl.Series:
    if pa.types.is_timestamp(marks.type) or pa.types.is_date(marks.type):
        marks = marks.cast(pa.timestamp("us", getattr(marks.type, "tz", None)), safe=False).cast(pa.int64())
    if pa.types.is_integer(marks.type):
        return pl.Series(marks).cast(pl.Int128)
    return pl.Series([_position_of(value) for value in marks.to_pylist()], dtype=pl.Int128)


def _position_of(value: object) -> int | None:
    try:
        return None if value is None else position(parse_mark(as_text(value)))
    except ValueError:
        return None
