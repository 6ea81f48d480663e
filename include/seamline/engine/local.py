"""The local back end. It runs tasks in this process, one after another, and spills to temporary files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa

from seamline.engine.rows import Answer, Engine, Item, KeptBatch, PartitionKernel, Route, Rows
from seamline.engine.shuffle import Block, Branch, Frames, Receiver
from seamline.lake import Part, PartWriter
from seamline.lake.spill import SpillFile, encoded
from seamline.stores import Store

ROWS_AT_ONCE = 3_000_000
_BYTES_IN_MEMORY = 512 << 20


class EmbeddedEngine(Engine):
    compression = "uncompressed"

    def __init__(self, store: Store, stack: ExitStack) -> None:
        super().__init__(store, stack)
        self.lake = lambda: nullcontext(store)
        self._free_bytes: float = _BYTES_IN_MEMORY

    def partition_count(self, held: int, streamed: int = 0) -> int:
        return held // ROWS_AT_ONCE + 1

    def start(self, items: Sequence[Item], kernel: Callable[[Item], Iterable[Any]]) -> list[Branch]:
        return [Branch(item, kernel) for item in items]

    def shuffle(self, count: int, senders: Sequence[Branch], receiver: Receiver) -> Branch:
        def run(_: None) -> Iterator[Any]:
            spilled: list[list[tuple[str, int, Callable[[], bytes]]]] = [[] for _ in range(count)]
            with closing(SpillFile()) as file:
                for block in _output(senders):
                    spilled[block.partition].append((block.topic, block.sender, file.add(block.content)))
                for number, own in enumerate(spilled):
                    own.sort(key=lambda block: block[0])
                    yield from receiver(number, (Block(number, topic, sender, read()) for topic, sender, read in own))

        return Branch(None, run)

    def exchange(
        self, count: int, inputs: Sequence[tuple[Rows, Route]], kernel: PartitionKernel, empty: pl.DataFrame, size: int
    ) -> Rows:
        if count == 1:  # Nothing has to move.
            return self.spread([0], lambda _: kernel(0, [rows.frames() for rows, _ in inputs]), empty, size)
        return super().exchange(count, inputs, kernel, empty, size)

    def answers(self, branches: Sequence[Branch], kernel: Callable[[Iterable[Any]], Answer]) -> list[Answer]:
        return [kernel(_output(branches))]

    def materialise(self, rows: Rows) -> list[KeptBatch]:
        return [KeptBatch(len(frame), self._hold(frame)) for frame in rows.frames()]

    def frames(self, rows: Rows) -> Iterator[pl.DataFrame]:
        return (frame for frame in _output(rows.branches) if len(frame))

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

    def _hold(self, frame: pl.DataFrame) -> Callable[[], pl.DataFrame]:
        """Hold a frame in memory while there is room, and on disk after that."""
        self._free_bytes -= frame.estimated_size()
        if self._free_bytes > 0:
            return lambda: frame
        read = self._spill.add(encoded(frame))
        return lambda: pl.read_ipc_stream(read())

    @cached_property
    def _spill(self) -> SpillFile:
        return self._stack.enter_context(closing(SpillFile()))


def hand_over(items: Iterable[Item], use: Callable[[Item], None]) -> None:
    """Use each item in turn on a second thread, while this one makes the next."""
    with ThreadPoolExecutor(1, "use") as thread:
        using: Future[None] | None = None
        for item in items:
            if using:
                using.result()
            using = thread.submit(use, item)
        if using:
            using.result()


def _output(branches: Sequence[Branch]) -> Iterator[Any]:
    return (made for branch in branches for made in branch.run(branch.input))
