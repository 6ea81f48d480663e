"""Runs kernels in a cluster's executors. The kernels between two exchanges run in one task, in one Python process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial, reduce
from typing import Any

import polars as pl
import pyarrow as pa

from seamline.context import Context
from seamline.engine import shuffle
from seamline.engine.base import Answer, Engine, Item, OpenLake, Route
from seamline.engine.rows import Chunk, Frames, Rows, Strand
from seamline.engine.spark import tasks
from seamline.engine.spark.client import DataFrame, functions
from seamline.engine.spark.frames import Cluster, open_cluster
from seamline.lake import Part

MOST_ROWS_A_TASK = 250_000
_FEWEST_ROWS_A_TASK = 50_000


class ClusterEngine(Engine):
    def __init__(self, context: Context, stack: ExitStack) -> None:
        self._context = context
        self._stack = stack

    @cached_property
    def cluster(self) -> Cluster:
        return self._stack.enter_context(open_cluster(self._context))

    @property
    def lake(self) -> OpenLake:
        return self.cluster.lake.opened

    def shares(self, held: int, streamed: int = 0) -> int:
        rows = max(held, streamed)
        return max(rows // MOST_ROWS_A_TASK + 1, min(rows // _FEWEST_ROWS_A_TASK, self.cluster.partitions))

    def spread(self, items: Sequence[Item], kernel: Callable[[Item], Frames], empty: pl.DataFrame, size: int) -> Rows:
        strands = [Strand(self.cluster.numbers(len(items)), tasks.for_items(items, kernel))] if items else []
        return Rows(self, tuple(strands), empty, size)

    def gather(self, items: Sequence[Item], kernel: Callable[[Item], Answer]) -> list[Answer]:
        return self.cluster.gather(items, kernel)

    def exchange(
        self,
        count: int,
        inputs: Sequence[tuple[Rows, Route]],
        kernel: Callable[[int, Sequence[Frames]], Frames],
        empty: pl.DataFrame,
        size: int,
    ) -> Rows:
        openings = self.cluster.spark.range(0, count, 1, 1).selectExpr("int(id) AS share", "-1", "0", "0", "x''")
        sent = [
            frame
            for position, (rows, route) in enumerate(inputs)
            for frame in self._through(rows, partial(shuffle.sent, route=route, position=position), shuffle.BLOCKS)
        ]
        every = _union([openings.toDF(*shuffle.BLOCKS.names), *sent])
        shares = every.repartitionById(count, functions.col("share")).sortWithinPartitions(*shuffle.ORDER)
        return Rows(self, (Strand(shares, partial(shuffle.received, inputs=len(inputs), kernel=kernel)),), empty, size)

    def each(self, rows: Rows, kernel: Callable[[Frames], Answer]) -> list[Answer]:
        answers = self._through(rows, tasks.answering(kernel), tasks.ANSWERS)
        return self.cluster.answers(_union(answers)) if answers else []

    def set_aside(self, rows: Rows) -> list[Chunk]:
        files = self.each(rows, partial(shuffle.stored, self.lake, self.cluster.scratch))
        return shuffle.chunks(self.lake, (block for file in files for block in file))

    def frames(self, rows: Rows) -> Iterator[pl.DataFrame]:
        """By way of the lake: Spark's driver would hold them all."""
        return (chunk.load() for chunk in rows.keep().chunks)

    def write(self, rows: Rows, folder: str, schema: pa.Schema, name: str = "") -> list[Part]:
        write = tasks.writer(self.cluster.lake, folder, schema, name)
        written = self.each(rows, lambda frames: write(frame.to_arrow() for frame in frames))
        return [part for parts in written for part in parts]

    def watched(self, rows: Rows, measure: Callable[[pl.DataFrame], Answer], note: Callable[[Answer], Any]) -> Rows:
        kept = rows.keep()
        for measures in self.each(kept, lambda frames: list(map(measure, frames))):
            for each in measures:
                note(each)
        return kept

    def as_frame(self, rows: Rows, schema: pa.Schema) -> DataFrame:
        """For SQL to read."""
        frames = self._through(rows, lambda frames: (frame.to_arrow() for frame in frames), schema)
        return _union(frames) if frames else self.cluster.read_parts([], schema)

    def _through(self, rows: Rows, kernel: Callable[[Frames], Iterable[Any]], schema: pa.Schema) -> list[DataFrame]:
        piped = rows.pipe(lambda frames: kernel(filter(len, frames)), rows.empty)
        return [self.cluster.map_as_sent(source, run, schema) for source, run in piped.strands]


def _union(frames: Sequence[Any]) -> Any:
    return reduce(DataFrame.union, frames)
