"""Works out which rows were added, changed and removed since the last delivery."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Literal

import polars as pl

from seamline.errors import ConfigError, DataError
from seamline.export.baselines import Baselines
from seamline.export.check import CHANGE_TYPE
from seamline.export.rows import Outgoing, Selection
from seamline.lake.spill import Spill

# Removals come first: where the whole row is the key, a change is a removal and then an addition.
_CHANGE_TYPES = ("removed", "changed", "added")
_BUCKET_ROWS = 250_000


def changes(baselines: Baselines, name: str, selection: Selection, key: tuple[str, ...]) -> Outgoing:
    """`name` is that of the baseline to compare with."""
    empty = selection.hashed(selection.empty).with_columns(pl.lit("").alias(CHANGE_TYPE))
    frames = _differences(baselines, name, selection, key)
    is_whole = baselines.earlier(name)[0] is None
    return Outgoing(selection.table.name, selection.target, empty, frames, selection.counts, key, is_whole)


def _differences(baselines: Baselines, name: str, selection: Selection, key: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Rows are compared a bucket of keys at a time, which bounds memory."""
    now = baselines.add(name, selection)
    copies = [now, *baselines.earlier(name)]
    buckets = max(copy.rows for copy in copies if copy) // _BUCKET_ROWS + 1
    rehashed = any(copy and copy.hashing != now.hashing for copy in copies)
    empty = selection.hashed(selection.empty)
    with ExitStack() as stack:
        found = stack.enter_context(closing(Spill[str]()))
        spills = [stack.enter_context(closing(Spill[int]())) for _ in copies]
        for spill, copy in zip(spills, copies, strict=True):
            frames = (selection.hashed(_conform(frame, selection.empty, key)) for frame in baselines.frames(copy))
            spill.sort_into(frames, pl.struct(key or empty.columns).hash() % buckets)
        for bucket in range(buckets):
            current, *earlier = (pl.concat([empty, *spill.frames(bucket)]) for spill in spills)
            for kind, rows in zip(_CHANGE_TYPES, _compare(current, earlier, key, rehashed=rehashed), strict=True):
                found.add(kind, rows.with_columns(pl.lit(kind).alias(CHANGE_TYPE)))
        for kind in _CHANGE_TYPES:
            selection.counts[kind] = found.rows(kind)
            yield from found.frames(kind)


def _conform(frame: pl.DataFrame, empty: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """Earlier rows in today's columns."""
    if not set(key) <= set(frame.columns):
        raise ConfigError(
            "the key has a column that was not in the last delivery, so rows cannot be matched",
            "Send the new column once before making it the key, or rename the export to start afresh.",
        )
    return frame.with_columns(
        (pl.col(column) if column in frame else pl.lit(None)).cast(kind, strict=False).alias(column)
        for column, kind in empty.schema.items()
    ).select(empty.columns)


def _compare(
    current: pl.DataFrame, earlier: list[pl.DataFrame], key: Sequence[str], *, rehashed: bool
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    if not key:
        key, current = current.columns, current.unique(maintain_order=True)
    elif current.select(key).is_duplicated().any():
        raise DataError(
            f"several rows have the same {', '.join(key)}, so a change cannot be told from an addition",
            "Set the export's `key` to columns that identify a row.",
        )
    known, same = current, current.clear() if rehashed else current
    for rows in earlier:
        known = _matching(known, rows, key, "semi")
        same = _matching(same, rows, current.columns, "semi")
    removed = _matching(pl.concat(earlier), current, key, "anti").unique(key, keep="last", maintain_order=True)
    return removed, _matching(known, same, key, "anti"), _matching(current, known, key, "anti")


def _matching(
    rows: pl.DataFrame, others: pl.DataFrame, on: Sequence[str], how: Literal["semi", "anti"]
) -> pl.DataFrame:
    return rows.join(others, on=list(on), how=how, nulls_equal=True, maintain_order="left")
