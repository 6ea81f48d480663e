"""The Spark back end. The kernels between two shuffles run in one task, in one Python process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial, reduce
from typing import Any

import polars as pl
import pyarrow as pa

from seamline.context import Context
from seamline.engine.parts import Item, OpenLake
from seamline.engine.rows import Engine, KeptBatch, Rows
from seamline.engine.shuffle import Answer, Branch, Receiver
from seamline.engine.spark import executor, shuffle
from seamline.engine.spark.client import DataFrame, functions
from seamline.engine.spark.cluster import Cluster, open_cluster
from seamline.lake import Part

MOST_ROWS_A_TASK = 250_000
_FEWEST_ROWS_A_TASK = 50_000


class ClusterEngine(Engine):
    compression = "lz4"

    def __init__(self, context: Context, stack: ExitStack) -> None:
        self._context = context
        self._stack = stack

    @cached_property
    def cluster(self) -> Cluster:
        return self._stack.enter_context(open_cluster(self._context))

    @property
    def lake(self) -> OpenLake:
        return self.cluster.lake.opened

    @property
    def scratch(self) -> str:
        return self.cluster.scratch

    def partition_count(self, held: int, streamed: int = 0) -> int:
        rows = max(held, streamed)
        return max(rows // MOST_ROWS_A_TASK + 1, min(rows // _FEWEST_ROWS_A_TASK, self.cluster.partitions))

    def start(self, items: Sequence[Item], kernel: Callable[[Item], Iterable[Any]]) -> list[Branch]:
        return [Branch(self.cluster.numbers(len(items)), executor.for_items(items, kernel))] if items else []

    def shuffle(self, count: int, senders: Sequence[Branch], receiver: Receiver) -> Branch:
        markers = self.cluster.spark.range(0, count, 1, 1).selectExpr(*shuffle.MARKER).toDF(*shuffle.BLOCKS.names)
        blocks = _union([markers, *self._run(senders, shuffle.send, shuffle.BLOCKS)])
        # By id, because a hash would put two partitions in one task and none in another.
        partitions = blocks.repartitionById(count, functions.col("partition")).sortWithinPartitions(*shuffle.ORDER)
        return Branch(partitions, partial(shuffle.receive, receiver))

    def answers(self, branches: Sequence[Branch], kernel: Callable[[Iterable[Any]], Answer]) -> list[Answer]:
        answers = self._run(branches, executor.answering(kernel), executor.ANSWERS)
        return self.cluster.answers(_union(answers)) if answers else []

    def gather(self, items: Sequence[Item], kernel: Callable[[Item], Answer]) -> list[Answer]:
        return self.cluster.gather(items, kernel)

    def materialise(self, rows: Rows) -> list[KeptBatch]:
        files = self.each(rows, partial(shuffle.keep, self.lake, self.scratch))
        return [shuffle.kept_batch(self.lake, *batch) for file in files for batch in file]

    def frames(self, rows: Rows) -> Iterator[pl.DataFrame]:
        # They go by way of the lake, because Spark's driver would hold them all.
        return (batch.load() for batch in rows.keep().batches)

    def write(self, rows: Rows, folder: str, schema: pa.Schema, name: str = "") -> list[Part]:
        written = self.each(rows, executor.writer(self.cluster.lake, folder, schema, name))
        return [part for parts in written for part in parts]

    def watched(self, rows: Rows, measure: Callable[[pl.DataFrame], Answer], note: Callable[[Answer], Any]) -> Rows:
        kept = rows.keep()
        for measures in self.each(kept, lambda frames: list(map(measure, frames))):
            for each in measures:
                note(each)
        return kept

    def as_frame(self, rows: Rows, schema: pa.Schema) -> DataFrame:
        """The rows as a Spark DataFrame, for SQL to read."""
        frames = self._run(rows.branches, lambda frames: (frame.to_arrow() for frame in frames), schema)
        return _union(frames) if frames else self.cluster.read_parts([], schema)

    def _run(self, branches: Sequence[Branch], kernel: Callable[[Any], Iterable[Any]], schema: pa.Schema) -> list[Any]:
        """A DataFrame for each branch, of the Arrow tables that the kernel makes of its output."""
        return [self.cluster.map_as_sent(*branch.then(kernel), schema) for branch in branches]


def _union(frames: Sequence[Any]) -> Any:
    return reduce(DataFrame.union, frames)
