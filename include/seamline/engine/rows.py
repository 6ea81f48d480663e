"""Rows in an order, as a recipe that an engine follows each time they are read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import polars as pl

if TYPE_CHECKING:
    from seamline.engine.base import Engine

Frames = Iterable[pl.DataFrame]
_PIECE_BYTES = 256 << 20


class Strand(NamedTuple):
    """A run of rows: `source` is the engine's own, and `run` makes frames of what the engine reads from it."""

    source: Any
    run: Callable[[Any], Frames]


class Chunk(NamedTuple):
    """Some rows that have been computed and set aside."""

    rows: int
    load: Callable[[], pl.DataFrame]


@dataclass(frozen=True)
class Rows:
    engine: Engine
    strands: tuple[Strand, ...]
    empty: pl.DataFrame
    """Has the columns, and no rows."""
    size: int
    """About how many rows there are at most. It decides how many ways they are shared out."""

    def map(self, kernel: Callable[[pl.DataFrame], pl.DataFrame]) -> Rows:
        """The kernel gets any batch, so it must treat each row alone."""
        return self.pipe(lambda frames: map(kernel, frames), kernel(self.empty))

    def pipe(self, kernel: Callable[[Frames], Frames], empty: pl.DataFrame) -> Rows:
        strands = tuple(Strand(source, _chained(run, kernel)) for source, run in self.strands)
        return Rows(self.engine, strands, empty.clear(), self.size)

    def select(self, *columns: Any, **named: Any) -> Rows:
        return self.map(lambda frame: frame.lazy().select(*columns, **named).collect(engine="in-memory"))

    def with_columns(self, *columns: Any, **named: Any) -> Rows:
        return self.map(lambda frame: frame.with_columns(*columns, **named))

    def filter(self, wanted: pl.Expr) -> Rows:
        return self.map(lambda frame: frame.filter(wanted))

    @staticmethod
    def chain(every: Sequence[Rows]) -> Rows:
        """One after another. They have the same columns."""
        strands = tuple(strand for rows in every for strand in rows.strands)
        return Rows(every[0].engine, strands, every[0].empty, sum(rows.size for rows in every))

    def beside(self, others: Rows, key: pl.Expr, kernel: Callable[[pl.DataFrame, pl.DataFrame], Frames]) -> Rows:
        """The kernel gets a batch, and at least all the others that have its keys. The order is lost.

        Only the others are held in memory, so it does no harm if most of these rows have one key.
        """

        def run(_: int, inputs: Sequence[Frames]) -> Frames:
            held = pl.concat([none, *inputs[0]], rechunk=True)
            return (made for frame in gathered(inputs[1], _PIECE_BYTES) for made in kernel(frame, held))

        none, count = others.empty, self.engine.shares(others.size, self.size)
        route, empty = hashed(key, count), next(iter(kernel(self.empty, none)))
        return self.engine.exchange(count, [(others, route), (self, route)], run, empty, self.size)

    def join(self, others: Rows, on: str, how: Literal["inner", "left", "semi", "anti"]) -> Rows:
        others = others.select(pl.col(on).unique()) if how in ("semi", "anti") else others
        return self.beside(others, pl.col(on), lambda rows, held: [rows.rechunk().join(held, on=on, how=how)])

    def keep(self) -> Kept:
        """Compute the rows now, for reading several times."""
        chunks = self.engine.set_aside(self)
        size = sum(chunk.rows for chunk in chunks)
        step = -(-size // self.engine.shares(0, size)) or 1
        pieces = [Piece.of(chunks, start, start + step) for start in range(0, size, step)]
        return Kept(self.engine, self.engine.spread(pieces, iter, self.empty, size).strands, self.empty, size, chunks)

    def frames(self) -> Iterator[pl.DataFrame]:
        """Through this process, a batch at a time."""
        return self.engine.frames(self)

    def collect(self) -> pl.DataFrame:
        """For a few rows only."""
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
        return Rows(self.engine, self.strands, self.empty, size)


@dataclass(frozen=True)
class Kept(Rows):
    """Its `size` is exact."""

    chunks: list[Chunk]

    def keep(self) -> Kept:
        return self

    def piece(self, start: int, stop: int) -> Piece:
        return Piece.of(self.chunks, start, stop)


@dataclass(frozen=True)
class Piece:
    """A range of kept rows, which can be read here or in a task."""

    slices: list[tuple[Chunk, slice]]

    @staticmethod
    def of(chunks: Sequence[Chunk], start: int, stop: int) -> Piece:
        slices, position = [], 0
        for chunk in chunks:
            if position < stop and start < position + chunk.rows:
                slices.append((chunk, slice(max(start - position, 0), stop - position)))
            position += chunk.rows
        return Piece(slices)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (chunk.load()[wanted] for chunk, wanted in self.slices)


def hashed(key: pl.Expr, count: int) -> Callable[[pl.DataFrame], pl.Series]:
    """Sends rows with equal keys to the same one of `count` shares."""
    return lambda frame: frame.select(key.hash() % count).to_series()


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


def _chained(first: Callable[[Any], Frames], then: Callable[[Frames], Frames]) -> Callable[[Any], Frames]:
    return lambda read: then(first(read))
