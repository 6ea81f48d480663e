"""`Rows`, a lazy sequence of rows, and `Engine`, which reads, groups, sorts and writes them on a back end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeVar

import polars as pl
import pyarrow as pa

from seamline.engine.shuffle import Block, Branch, Frames, Receiver, by_topic, to_blocks
from seamline.errors import SeamlineError
from seamline.lake import Part, Table
from seamline.lake.lake import SCRATCH
from seamline.lake.parts import BATCH_ROWS, fresh_id, read_frames
from seamline.lake.spill import Compression
from seamline.stores import Store

Item = TypeVar("Item")
Answer = TypeVar("Answer")
OpenLake = Callable[[], AbstractContextManager[Store]]
"""Opens the lake's store, in this process or in an executor: `with lake() as store`."""
Route = Callable[[pl.DataFrame], pl.Series]
"""Gives each row the number of its partition."""
PartitionKernel = Callable[[int, Sequence[Frames]], Frames]
"""Takes a partition's number, and its frames of each input."""

_ROWS_A_TASK = 500_000
_BYTES_JOINED_AT_ONCE = 256 << 20
_BYTES_ROUTED_AT_ONCE = 64 << 20
_SAMPLES_A_PARTITION = 50
_BOUND, _ROW = "_seamline_bound", "_seamline_row"


@dataclass(frozen=True)
class Rows:
    """Rows in an order. They are computed each time they are read, unless they are kept."""

    engine: Engine
    branches: Sequence[Branch]
    empty: pl.DataFrame
    """A frame with the columns, and no rows."""
    size: int
    """About how many rows there are at most. It decides how many partitions they get."""

    def map(self, kernel: Callable[[pl.DataFrame], pl.DataFrame]) -> Rows:
        """Transform each batch. Batches are arbitrary, so the kernel must treat each row alone."""
        return self.pipe(partial(map, kernel), kernel(self.empty))

    def pipe(self, kernel: Callable[[Frames], Frames], empty: pl.DataFrame) -> Rows:
        """Transform each task's stream of batches."""
        return Rows(self.engine, [branch.then(kernel) for branch in self.branches], empty.clear(), self.size)

    def select(self, *columns: Any, **named: Any) -> Rows:
        return self.map(lambda frame: frame.lazy().select(*columns, **named).collect(engine="in-memory"))

    def with_columns(self, *columns: Any, **named: Any) -> Rows:
        return self.map(lambda frame: frame.with_columns(*columns, **named))

    def filter(self, wanted: pl.Expr) -> Rows:
        return self.map(lambda frame: frame.filter(wanted))

    @staticmethod
    def chain(every: Sequence[Rows]) -> Rows:
        """The rows of each in turn. They must have the same columns."""
        branches = [branch for rows in every for branch in rows.branches]
        return Rows(every[0].engine, branches, every[0].empty, sum(rows.size for rows in every))

    def beside(self, others: Rows, key: pl.Expr, kernel: Callable[[pl.DataFrame, pl.DataFrame], Frames]) -> Rows:
        """A general join: the kernel gets a batch, and at least all the others that have its keys. Order is lost.

        Only the others are held in memory, so it does no harm if most of these rows have one key.
        """

        def run(_: int, inputs: Sequence[Frames]) -> Frames:
            held = pl.concat([none, *inputs[0]], rechunk=True)
            return (made for frame in gathered(inputs[1], _BYTES_JOINED_AT_ONCE) for made in kernel(frame, held))

        none, count = others.empty, self.engine.partition_count(others.size, self.size)
        route, empty = _by_hash(key, count), next(iter(kernel(self.empty, none)))
        return self.engine.exchange(count, [(others, route), (self, route)], run, empty, self.size)

    def join(self, others: Rows, on: str, how: Literal["inner", "left", "semi", "anti"]) -> Rows:
        others = others.select(pl.col(on).unique()) if how in ("semi", "anti") else others
        return self.beside(others, pl.col(on), lambda rows, held: [rows.rechunk().join(held, on=on, how=how)])

    def keep(self) -> Kept:
        """Compute the rows now, for reading several times."""
        batches = self.engine.materialise(self)
        size = sum(batch.rows for batch in batches)
        step = -(-size // self.engine.partition_count(0, size)) or 1
        ranges = [RowRange.of(batches, start, start + step) for start in range(0, size, step)]
        return Kept(self.engine, self.engine.start(ranges, iter), self.empty, size, batches)

    def frames(self) -> Iterator[pl.DataFrame]:
        """Stream the rows through this process, a batch at a time."""
        return self.engine.frames(self)

    def collect(self) -> pl.DataFrame:
        """All the rows in one frame, so there must be few."""
        return pl.concat([self.empty, *(frame for frames in self.engine.each(self, list) for frame in frames)])

    def totals(self, **addends: pl.Expr) -> dict[str, int]:
        sums = self.select(**{name: addend.cast(pl.Int64).sum() for name, addend in addends.items()})
        return sums.collect().sum().row(0, named=True)

    def count(self) -> int:
        return sum(self.engine.each(self, lambda frames: sum(map(len, frames))))

    def repeats(self) -> int:
        """How many rows equal an earlier one."""
        counts = self.engine.group(
            [(self, pl.struct(pl.all()))], lambda rows: [pl.DataFrame({"repeats": len(rows) - rows.n_unique()})]
        )
        return int(counts.collect()["repeats"].sum())

    def of_size(self, size: int) -> Rows:
        """The same rows, with a better estimate of their number."""
        return Rows(self.engine, self.branches, self.empty, size)


class KeptBatch(NamedTuple):
    """Some rows that have been computed, and the function that reads them back."""

    rows: int
    load: Callable[[], pl.DataFrame]


@dataclass(frozen=True)
class Kept(Rows):
    """Rows that have been computed. Their `size` is exact."""

    batches: list[KeptBatch]

    def keep(self) -> Kept:
        return self

    def range(self, start: int, stop: int) -> RowRange:
        return RowRange.of(self.batches, start, stop)


@dataclass(frozen=True)
class RowRange:
    """A range of kept rows, which can be read here or in a task."""

    slices: list[tuple[KeptBatch, slice]]

    @staticmethod
    def of(batches: Sequence[KeptBatch], start: int, stop: int) -> RowRange:
        slices, position = [], 0
        for batch in batches:
            if position < stop and start < position + batch.rows:
                slices.append((batch, slice(max(start - position, 0), stop - position)))
            position += batch.rows
        return RowRange(slices)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (batch.load()[wanted] for batch, wanted in self.slices)


class Engine(ABC):
    """Where tasks run. A task may run twice, so it writes only under fresh names or writes the same bytes again."""

    compression: Compression
    lake: OpenLake
    """The lake, in a form that a kernel can close over."""

    def __init__(self, store: Store, stack: ExitStack) -> None:
        self._store, self._stack = store, stack

    @cached_property
    def scratch(self) -> str:
        """A folder of the lake that is deleted when the engine closes."""
        folder = f"{SCRATCH}/{fresh_id()}"

        @self._stack.callback
        def delete() -> None:
            with suppress(SeamlineError):  # Maintenance sweeps up what is left.
                self._store.delete_folder(folder)

        return folder

    @abstractmethod
    def partition_count(self, held: int, streamed: int = 0) -> int:
        """How many ways to split work that holds this many rows in memory, and passes this many through."""

    @abstractmethod
    def start(self, items: Sequence[Item], kernel: Callable[[Item], Iterable[Any]]) -> list[Branch]:
        """Branches that give the kernel's output for each item in turn, an item a task."""

    @abstractmethod
    def shuffle(self, count: int, senders: Sequence[Branch], receiver: Receiver) -> Branch:
        """A branch that gives the receiver's output for each of `count` partitions in turn, even an empty one.

        The senders give blocks. A partition gets its own sorted by topic, and within a topic in the order sent.
        """

    @abstractmethod
    def answers(self, branches: Sequence[Branch], kernel: Callable[[Iterable[Any]], Answer]) -> list[Answer]:
        """Run the branches, and return the kernel's small answer for each run of their output, in order."""

    @abstractmethod
    def materialise(self, rows: Rows) -> list[KeptBatch]:
        """Compute the rows, and hold them until the engine closes."""

    @abstractmethod
    def frames(self, rows: Rows) -> Iterator[pl.DataFrame]:
        """Stream the rows through this process."""

    @abstractmethod
    def write(self, rows: Rows, folder: str, schema: pa.Schema, name: str = "") -> list[Part]:
        """Write parts under a folder of the lake. Their names start with `name`, and sort in the rows' order."""

    @abstractmethod
    def watched(self, rows: Rows, measure: Callable[[pl.DataFrame], Answer], note: Callable[[Answer], Any]) -> Rows:
        """The same rows, to be read once. By then, the measure of each batch has been noted in this process."""

    def gather(self, items: Sequence[Item], kernel: Callable[[Item], Answer]) -> list[Answer]:
        """The kernel's small answer for each item, an item a task."""
        branches = self.start(items, lambda item: [kernel(item)])
        return [answer for answers in self.answers(branches, list) for answer in answers]

    def spread(self, items: Sequence[Item], kernel: Callable[[Item], Frames], empty: pl.DataFrame, size: int) -> Rows:
        """The kernel's rows for each item in turn."""
        return Rows(self, self.start(items, kernel), empty, size)

    def of(self, frame: pl.DataFrame) -> Rows:
        """A few rows that this process has."""
        return self.spread([frame] if len(frame) else [], lambda rows: [rows], frame.clear(), len(frame))

    def read(self, table: Table, columns: Sequence[str] | None = None) -> Rows:
        empty = pl.DataFrame(table.schema.empty_table())
        return self.read_parts(table.parts, empty if columns is None else empty[:, list(dict.fromkeys(columns))])

    def read_parts(self, parts: Sequence[Part], empty: pl.DataFrame, where: pl.Expr | None = None) -> Rows:
        """The parts' rows, as if they had the columns of `empty`. Rows that fail `where` are not even decoded."""
        lake, size = self.lake, sum(part.rows for part in parts)
        tasks = list(packed(parts, lambda part: part.rows, _ROWS_A_TASK))
        return self.spread(tasks, lambda some: scan(lake, some, empty, where), empty, size)

    def each(self, rows: Rows, kernel: Callable[[Frames], Answer]) -> list[Answer]:
        """The kernel's small answers for runs of the rows, in order. A partition is never cut."""
        return self.answers(rows.branches, lambda frames: kernel(filter(len, frames)))

    def exchange(
        self, count: int, inputs: Sequence[tuple[Rows, Route]], kernel: PartitionKernel, empty: pl.DataFrame, size: int
    ) -> Rows:
        """Shuffle the inputs into `count` partitions, and give the kernel's rows for each partition in turn.

        The kernel must read its inputs in turn. Within a partition, each input's rows keep their order.
        """
        topics = [f"{position:04}" for position in range(len(inputs))]
        senders = [
            branch.then(partial(_routed, route, topic, self.compression))
            for topic, (rows, route) in zip(topics, inputs, strict=True)
            for branch in rows.branches
        ]
        received = self.shuffle(count, senders, lambda number, blocks: kernel(number, by_topic(blocks, topics)))
        return Rows(self, [received], empty, size)

    def group(
        self,
        inputs: Sequence[tuple[Rows, pl.Expr]],
        kernel: Callable[..., Frames],
        *,
        at_once: int | None = None,
        sort_by: Sequence[str] = (),
        kernel_sorts: bool = False,
    ) -> Rows:
        """Group the inputs by their keys. The kernel gets a frame of each, with all the rows of some of the keys.

        The result has the same order on every engine if either `at_once` fixes the size of a partition, or the
        columns in `sort_by` tell all its rows apart. With `kernel_sorts`, the kernel gives its own rows in that order.
        """
        size, empties = max(rows.size for rows, _ in inputs), [rows.empty for rows, _ in inputs]
        count = size // at_once + 1 if at_once else self.partition_count(size)
        sorts_here = bool(sort_by) and count == 1

        def run(_: int, received: Sequence[Frames]) -> Frames:
            frames = kernel(*(pl.concat([none, *some]) for none, some in zip(empties, received, strict=True)))
            return _sorted(frames, sort_by) if sorts_here and not kernel_sorts else frames

        empty = next(iter(kernel(*empties)), pl.DataFrame()).clear()
        rows = self.exchange(count, [(rows, _by_hash(key, count)) for rows, key in inputs], run, empty, size)
        return self.sort(rows, sort_by) if sort_by and not sorts_here else rows

    def sort(self, rows: Rows, by: Sequence[str], at_once: int | None = None) -> Rows:
        """Sort the rows, in ranges whose bounds come from a sample."""
        count = rows.size // at_once + 1 if at_once else self.partition_count(rows.size)
        bounds = rows.empty.select(by)
        if count > 1:
            rows = rows.keep()
            every = rows.size // (count * _SAMPLES_A_PARTITION) + 1
            samples = rows.select(pl.col(by).gather_every(every)).collect().sort(by)
            bounds = samples[[len(samples) * number // count for number in range(1, count) if len(samples)]]
        inputs = [(rows, lambda frame: _by_range(frame.select(by), bounds))]
        return self.exchange(count, inputs, lambda _, received: _sorted(received[0], by), rows.empty, rows.size)


def scan(
    lake: OpenLake, parts: Sequence[Part], empty: pl.DataFrame, where: pl.Expr | None = None
) -> Iterator[pl.DataFrame]:
    """The parts' rows, with the columns of `empty`. One part is read at a time, or polars would read far ahead."""
    with lake() as store:
        for part in parts:
            yield from read_frames(store, part, empty, where)


def packed(items: Iterable[Item], size: Callable[[Item], int], most: int) -> Iterator[list[Item]]:
    """Groups of neighbouring items whose sizes add up to no more than `most`. A larger item is a group by itself."""
    group: list[Item] = []
    total = 0
    for item in items:
        if group and total + size(item) > most:
            yield group
            group, total = [], 0
        group.append(item)
        total += size(item)
    if group:
        yield group


def gathered(frames: Frames, size: int) -> Iterator[pl.DataFrame]:
    """The frames, joined up until each takes about this many bytes."""
    pending, taken = [], 0.0
    for frame in frames:
        pending.append(frame)
        taken += frame.estimated_size()
        if taken >= size:
            yield pl.concat(pending)
            pending, taken = [], 0
    if pending:
        yield pl.concat(pending)


def _routed(route: Route, topic: str, compression: Compression, frames: Frames) -> Iterator[Block]:
    for frame in gathered(filter(len, frames), _BYTES_ROUTED_AT_ONCE):
        yield from to_blocks(frame, route(frame), topic, compression)


def _by_hash(key: pl.Expr, count: int) -> Route:
    return lambda frame: frame.select(key.hash() % count).to_series()


def _by_range(keys: pl.DataFrame, bounds: pl.DataFrame) -> pl.Series:
    """For each key, how many of the bounds come before it."""
    marked = [bounds.with_columns(pl.lit(1).alias(_BOUND)), keys.with_columns(pl.lit(0).alias(_BOUND))]
    both = pl.concat(marked).with_row_index(_ROW).sort(*keys.columns, _BOUND)
    return both.select(pl.col(_BOUND).cum_sum().sort_by(_ROW)).to_series()[len(bounds) :]


def _sorted(frames: Frames, by: Sequence[str]) -> Iterator[pl.DataFrame]:
    if listed := list(frames):
        rows = pl.concat(listed)
        order = rows.select(pl.arg_sort_by(by, maintain_order=True)).to_series()
        yield from (rows if order.is_sorted() else rows[order]).iter_slices(BATCH_ROWS)
