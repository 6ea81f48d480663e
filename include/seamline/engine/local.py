"""Runs kernels in this process, one after another, and sets rows aside on its disk."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from functools import cached_property
from itertools import count as counter
from typing import Any

import polars as pl
import pyarrow as pa

from seamline.engine.base import Answer, Engine, Item, OpenLake, Route
from seamline.engine.rows import Chunk, Frames, Rows, Strand
from seamline.lake import Part, PartWriter
from seamline.lake.spill import Spill
from seamline.overlap import hand_over
from seamline.stores import Store

ROWS_AT_ONCE = 3_000_000
_BYTES_IN_MEMORY = 512 << 20


class EmbeddedEngine(Engine):
    def __init__(self, store: Store, stack: ExitStack) -> None:
        self._store = store
        self._stack = stack
        self._room: float = _BYTES_IN_MEMORY
        self._numbers = counter()

    @property
    def lake(self) -> OpenLake:
        return lambda: nullcontext(self._store)

    def shares(self, held: int, streamed: int = 0) -> int:
        return held // ROWS_AT_ONCE + 1

    def spread(self, items: Sequence[Item], kernel: Callable[[Item], Frames], empty: pl.DataFrame, size: int) -> Rows:
        return Rows(self, tuple(Strand(item, kernel) for item in items), empty, size)

    def gather(self, items: Sequence[Item], kernel: Callable[[Item], Answer]) -> list[Answer]:
        return list(map(kernel, items))

    def exchange(
        self,
        count: int,
        inputs: Sequence[tuple[Rows, Route]],
        kernel: Callable[[int, Sequence[Frames]], Frames],
        empty: pl.DataFrame,
        size: int,
    ) -> Rows:
        def run(_: None) -> Frames:
            if count == 1:
                yield from kernel(0, [rows.frames() for rows, _ in inputs])
                return
            with ExitStack() as stack:
                spills = [stack.enter_context(closing(Spill[int]())) for _ in inputs]
                for spill, (rows, route) in zip(spills, inputs, strict=True):
                    for frame in rows.frames():
                        spill.sort_into([frame], pl.lit(route(frame)))
                for share in range(count):
                    yield from kernel(share, [spill.frames(share) for spill in spills])

        return self.spread([None], run, empty, size)

    def each(self, rows: Rows, kernel: Callable[[Frames], Answer]) -> list[Answer]:
        return [kernel(rows.frames())]

    def set_aside(self, rows: Rows) -> list[Chunk]:
        return [Chunk(len(frame), self._put(frame)) for frame in rows.frames()]

    def frames(self, rows: Rows) -> Iterator[pl.DataFrame]:
        return (frame for source, run in rows.strands for frame in run(source) if len(frame))

    def write(self, rows: Rows, folder: str, schema: pa.Schema, name: str = "") -> list[Part]:
        with PartWriter(self._store, folder, schema, name) as writer:
            hand_over((frame.to_arrow().select(schema.names).cast(schema) for frame in rows.frames()), writer.write)
        return writer.parts

    def watched(self, rows: Rows, measure: Callable[[pl.DataFrame], Answer], note: Callable[[Answer], Any]) -> Rows:
        def watch(frames: Frames) -> Frames:
            for frame in frames:
                note(measure(frame))
                yield frame

        return rows.pipe(watch, rows.empty)

    def _put(self, frame: pl.DataFrame) -> Callable[[], pl.DataFrame]:
        self._room -= frame.estimated_size()
        if self._room > 0:
            return lambda: frame
        number = next(self._numbers)
        self._spill.add(number, frame)
        return lambda: next(self._spill.frames(number))

    @cached_property
    def _spill(self) -> Spill[int]:
        return self._stack.enter_context(closing(Spill[int]()))
