"""The Spark back end: runs our functions on executors, and moves rows between the lake and Spark's DataFrames.

The kernels between two shuffles run in one task, in one Python process. A function may close over anything that
pickles, secrets included, because it is sealed. It may run more than once, so it writes only under fresh names, and
what it wrote counts only through what it returns.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial, reduce
from importlib.metadata import version
from itertools import chain
from typing import Any, cast

import grpc
import polars as pl
import pyarrow as pa

from seamline.context import Context
from seamline.engine.rows import Answer, Engine, Item, KeptBatch, Rows
from seamline.engine.shuffle import Branch, Receiver
from seamline.engine.spark import client, executor
from seamline.engine.spark.client import DataFrame, PySparkException, SparkSession, arrow_schema, spark_schema
from seamline.engine.spark.executor import Batches, PortableStore, seal, unseal
from seamline.engine.spark.session import VERSION_MARK, address_of, explain, session_at
from seamline.errors import SeamlineError
from seamline.lake import Part, Table
from seamline.lake.lake import DESCRIPTOR

MOST_ROWS_A_TASK = 250_000
_FEWEST_ROWS_A_TASK = 50_000
_SPARKS_PARTITIONS = 200
_VERSIONS = {name: version(name) for name in ("seamline", "polars")}
"""Executors must have these too. Rows are partitioned by polars' hashes, which differ between its versions."""


class ClusterEngine(Engine):
    """Runs tasks on the project's cluster. It connects when first used, and turns Spark's errors into ours."""

    compression = "lz4"

    def __init__(self, context: Context, stack: ExitStack) -> None:
        super().__init__(context.lake.store, stack)
        location = context.project.lake
        connections = context.connections.portable(filter(None, [location.connection]))
        self.lake = PortableStore(location, connections, DESCRIPTOR).opened
        self._context = context
        self._key = b""

    @cached_property
    def spark(self) -> SparkSession:
        with self._explaining():
            spark, self._key = session_at(address_of(self._context))
        self._stack.enter_context(self._explaining())
        return spark

    @cached_property
    def partitions(self) -> int:
        """How many ways the cluster's owner wants work split. Some platforms take `auto`, which states no number."""
        stated = (self.spark.conf.get("spark.sql.shuffle.partitions") or "").strip()
        return int(stated) if stated.isdecimal() else _SPARKS_PARTITIONS

    def partition_count(self, held: int, streamed: int = 0) -> int:
        rows = max(held, streamed)
        return max(rows // MOST_ROWS_A_TASK + 1, min(rows // _FEWEST_ROWS_A_TASK, self.partitions))

    def start(self, items: Sequence[Item], kernel: Callable[[Item], Iterable[Any]]) -> list[Branch]:
        count, run = len(items), partial(executor.for_items, items, kernel)
        return [Branch(self.spark.range(0, count, 1, count), run)] if count else []

    def shuffle(self, count: int, senders: Sequence[Branch], receiver: Receiver) -> Branch:
        markers = self.spark.range(0, count, 1, 1).selectExpr(*executor.MARKER).toDF(*executor.BLOCKS.names)
        blocks = markers.union(self._frame([each.then(executor.send) for each in senders], executor.BLOCKS))
        # By id, because a hash would put two partitions in one task and none in another.
        partitions = blocks.repartitionById(count, client.functions.col("partition"))
        return Branch(partitions.sortWithinPartitions(*executor.ORDER), partial(executor.receive, receiver))

    def answers(self, branches: Sequence[Branch], kernel: Callable[[Iterable[Any]], Answer]) -> list[Answer]:
        if not branches:
            return []
        sealed = self._frame([each.then(executor.answering(kernel)) for each in branches], executor.ANSWERS)
        return [unseal(self._key, answer) for rows in self.stream(sealed) for answer in rows[0].to_pylist()]

    def materialise(self, rows: Rows) -> list[KeptBatch]:
        return [batch for kept in self.each(rows, partial(executor.keep, self.lake, self.scratch)) for batch in kept]

    def frames(self, rows: Rows) -> Iterator[pl.DataFrame]:
        # They go by way of the lake, because Spark's driver would hold them all.
        return (batch.load() for batch in rows.keep().batches)

    def write(self, rows: Rows, folder: str, schema: pa.Schema, name: str = "") -> list[Part]:
        return [part for parts in self.each(rows, executor.writer(self.lake, folder, schema, name)) for part in parts]

    def watched(self, rows: Rows, measure: Callable[[pl.DataFrame], Answer], note: Callable[[Answer], Any]) -> Rows:
        kept = rows.keep()
        for each in chain.from_iterable(self.each(kept, lambda frames: list(map(measure, frames)))):
            note(each)
        return kept

    def as_frame(self, rows: Rows, schema: pa.Schema) -> DataFrame:
        """The rows as a Spark DataFrame, for SQL to read."""
        return self._frame([each.then(partial(map, pl.DataFrame.to_arrow)) for each in rows.branches], schema)

    def read_frame(self, table: Table, columns: Sequence[str]) -> DataFrame:
        """Some columns of a table as a Spark DataFrame. A column that a part lacks is null."""
        return self.as_frame(self.read(table, columns), pa.schema(map(table.schema.field, columns)))

    def write_frame(self, frame: DataFrame, folder: str, schema: pa.Schema) -> list[Part]:
        """Write a Spark DataFrame under a folder of the lake. The list and the parts' names are in its order."""
        # Spark labels instants with the session's zone, and cannot pass on a column that has a dot in its name.
        columns = frame.select(*map(client.quoted, schema.names))
        given = arrow_schema(columns.schema)
        numbered = columns.toDF(*(f"_{number}" for number in range(len(given))))
        rows = Branch(numbered, lambda batches: (each.rename_columns(given.names).cast(given) for each in batches))
        return [part for parts in self.answers([rows], executor.writer(self.lake, folder, schema)) for part in parts]

    def stream(self, frame: DataFrame) -> Iterator[pa.Table]:
        """A Spark DataFrame's rows in order, through this process, with failures already ours."""
        with self._explaining():
            yield from client.stream(frame)

    def explain(self, error: Exception) -> SeamlineError:
        return explain(error, self._key, _VERSIONS)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (PySparkException, grpc.RpcError) as error:
            raise self.explain(error) from None

    def _frame(self, branches: Sequence[Branch], schema: pa.Schema) -> DataFrame:
        """A Spark DataFrame of the branches' output, which is Arrow tables or batches with these columns."""
        branches = branches or [Branch(self.spark.range(0, 0, 1, 1), lambda _: ())]
        frames = [each.input.mapInArrow(self._task(each.run, schema), spark_schema(schema)) for each in branches]
        return cast(DataFrame, reduce(DataFrame.union, frames))

    def _task(self, function: Callable[[Batches], Iterable[Any]], schema: pa.Schema) -> Callable[[Batches], Batches]:
        assert self.spark  # Connecting gives the key.
        sealed = seal(self._key, (function, arrow_schema(spark_schema(schema))))
        started: list[Any] = []

        # This is sent as code, and names nothing of ours until it has seen that the executor has the same Seamline.
        def run(batches: Any) -> Any:
            if not started:
                from importlib import import_module, metadata

                for name, wanted in _VERSIONS.items():
                    found = next((each.version for each in metadata.distributions(name=name)), "none")
                    if found != wanted:
                        raise ImportError(f"{VERSION_MARK}{name}={found}")
                started.append(import_module("seamline.engine.spark.executor").start(sealed))
            return started[0](batches)

        return run
