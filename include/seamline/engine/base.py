"""The few things that an engine must do, and the operations that are built on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import polars as pl
import pyarrow as pa

from seamline.engine.rows import Chunk, Frames, Rows, hashed
from seamline.engine.spark.places import in_tasks
from seamline.lake import Part, Table
from seamline.lake.parts import BATCH_ROWS, read_frames
from seamline.stores import Store

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Route = Callable[[pl.DataFrame], pl.Series]
"""Gives each row the number of its share."""
OpenLake = Callable[[], AbstractContextManager[Store]]

_SAMPLES_A_SHARE = 50
_CUT, _ROW = "_seamline_cut", "_seamline_row"


class Engine(ABC):
    @property
    @abstractmethod
    def lake(self) -> OpenLake:
        """For a kernel to close over: `with lake() as store`."""

    @abstractmethod
    def shares(self, held: int, streamed: int = 0) -> int:
        """How many ways to split work that holds this many rows in memory, and passes this many through."""

    @abstractmethod
    def spread(self, items: Sequence[Item], kernel: Callable[[Item], Frames], empty: pl.DataFrame, size: int) -> Rows:
        """The kernel's rows for each item in turn."""

    @abstractmethod
    def gather(self, items: Sequence[Item], kernel: Callable[[Item], Answer]) -> list[Answer]:
        """The kernel's small answer for each item."""

    @abstractmethod
    def exchange(
        self,
        count: int,
        inputs: Sequence[tuple[Rows, Route]],
        kernel: Callable[[int, Sequence[Frames]], Frames],
        empty: pl.DataFrame,
        size: int,
    ) -> Rows:
        """The kernel's rows for each share in turn. It gets the share's number, and must read its inputs in turn.

        Within a share, each input's rows keep their order.
        """

    @abstractmethod
    def each(self, rows: Rows, kernel: Callable[[Frames], Answer]) -> list[Answer]:
        """The kernel's small answers for runs of the rows, in order. A share is never cut."""

    @abstractmethod
    def set_aside(self, rows: Rows) -> list[Chunk]: ...

    @abstractmethod
    def frames(self, rows: Rows) -> Iterator[pl.DataFrame]: ...

    @abstractmethod
    def write(self, rows: Rows, folder: str, schema: pa.Schema, name: str = "") -> list[Part]:
        """Write parts under a folder of the lake. Their names start with `name`, and sort in the rows' order."""

    @abstractmethod
    def watched(self, rows: Rows, measure: Callable[[pl.DataFrame], Answer], note: Callable[[Answer], Any]) -> Rows:
        """The same rows, to be read once. By then, the measure of each batch has been noted."""

    def of(self, frame: pl.DataFrame) -> Rows:
        """A few rows that this process has."""
        return self.spread([frame] if len(frame) else [], lambda rows: [rows], frame.clear(), len(frame))

    def read(self, table: Table, columns: Sequence[str] | None = None) -> Rows:
        empty = pl.DataFrame(table.schema.empty_table())
        return self.read_parts(table.parts, empty if columns is None else empty[:, list(dict.fromkeys(columns))])

    def read_parts(self, parts: Sequence[Part], empty: pl.DataFrame, where: pl.Expr | None = None) -> Rows:
        """A part that was written with other columns is read as if it had these. `where` spares decoding the rest."""
        lake, size = self.lake, sum(part.rows for part in parts)
        return self.spread(in_tasks(parts), lambda some: scan(lake, some, empty, where), empty, size)

    def group(
        self,
        inputs: Sequence[tuple[Rows, pl.Expr]],
        kernel: Callable[..., Frames],
        *,
        at_once: int | None = None,
        sort_by: Sequence[str] = (),
        sorts_share: bool = False,
    ) -> Rows:
        """The kernel gets a frame of each input, which between them hold all the rows that have some of the keys.

        The result has the same order on every engine if either `at_once` fixes the size of a share, or the columns
        in `sort_by` tell all its rows apart. A kernel that `sorts_share` gives its own rows in that order.
        """
        size, empties = max(rows.size for rows, _ in inputs), [rows.empty for rows, _ in inputs]
        count = size // at_once + 1 if at_once else self.shares(size)
        is_whole = bool(sort_by) and count == 1

        def run(_: int, shares: Sequence[Frames]) -> Frames:
            frames = kernel(*(pl.concat([none, *share]) for none, share in zip(empties, shares, strict=True)))
            return _in_order(frames, sort_by) if is_whole and not sorts_share else frames

        empty = next(iter(kernel(*empties)), pl.DataFrame()).clear()
        rows = self.exchange(count, [(rows, hashed(key, count)) for rows, key in inputs], run, empty, size)
        return self.sort(rows, sort_by) if sort_by and not is_whole else rows

    def sort(self, rows: Rows, by: Sequence[str], at_once: int | None = None) -> Rows:
        count, cuts = rows.size // at_once + 1 if at_once else self.shares(rows.size), rows.empty.select(by)
        if count > 1:
            rows = rows.keep()
            every = rows.size // (count * _SAMPLES_A_SHARE) + 1
            samples = rows.select(pl.col(by).gather_every(every)).collect().sort(by)
            cuts = samples[[len(samples) * share // count for share in range(1, count) if len(samples)]]
        inputs = [(rows, lambda frame: _between(frame.select(by), cuts))]
        return self.exchange(count, inputs, lambda _, shares: _in_order(shares[0], by), rows.empty, rows.size)


def scan(
    lake: OpenLake, parts: Sequence[Part], empty: pl.DataFrame, where: pl.Expr | None = None
) -> Iterator[pl.DataFrame]:
    """A part at a time: polars reads further ahead the more cores it has."""
    with lake() as store:
        for part in parts:
            yield from read_frames(store, part, empty, where)


def _in_order(frames: Frames, by: Sequence[str]) -> Iterator[pl.DataFrame]:
    if listed := list(frames):
        rows = pl.concat(listed)
        order = rows.select(pl.arg_sort_by(by, maintain_order=True)).to_series()
        yield from (rows if order.is_sorted() else rows[order]).iter_slices(BATCH_ROWS)


def _between(keys: pl.DataFrame, cuts: pl.DataFrame) -> pl.Series:
    """For each key, how many of the cuts come before it."""
    marked = [cuts.with_columns(pl.lit(1).alias(_CUT)), keys.with_columns(pl.lit(0).alias(_CUT))]
    both = pl.concat(marked).with_row_index(_ROW).sort(*keys.columns, _CUT)
    return both.select(pl.col(_CUT).cum_sum().sort_by(_ROW)).to_series()[len(cuts) :]
