"""Runs our functions on a cluster's executors, and moves rows between the lake and DataFrames.

A function may close over anything that pickles, secrets included: it is sealed. It may run more than once, so it
writes only under fresh names, and what it wrote counts only through what it returns. It gives Arrow tables, batches
or polars frames that have the declared columns.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import version
from typing import Any, cast

import grpc
import pyarrow as pa
from pyspark.errors import PySparkException

from seamline.context import Context
from seamline.engine.parts import Item, in_tasks, scratch_folder
from seamline.engine.shuffle import Answer
from seamline.engine.spark import executor
from seamline.engine.spark.client import DataFrame, arrow_schema, quoted, spark_schema, stream
from seamline.engine.spark.executor import Batches, PortableStore, seal, unseal
from seamline.engine.spark.failures import VERSION_MARK, explain
from seamline.engine.spark.session import Session, address_of, session_at
from seamline.errors import SeamlineError
from seamline.lake import Part, Table
from seamline.lake.lake import DESCRIPTOR

_VERSIONS = {name: version(name) for name in ("seamline", "polars")}
"""Executors must have these too. Rows are partitioned by polars' hashes, which differ between its versions."""
_FAILURES = (PySparkException, grpc.RpcError)
_SPARKS_PARTITIONS = 200


@contextmanager
def open_cluster(context: Context) -> Iterator["Cluster"]:
    """The project's cluster. Spark's errors leave the block as ours, and its scratch folder is deleted."""
    address, key = address_of(context), b""
    try:
        session = session_at(address)
        key = session.key
        with scratch_folder(context.lake.store) as scratch:
            yield Cluster(context, session, scratch)
    except _FAILURES as error:
        raise explain(error, key, _VERSIONS) from None


class Cluster:
    def __init__(self, context: Context, session: Session, scratch: str) -> None:
        self.spark = session.spark
        self.scratch = scratch
        self._context = context
        self._key = session.key

    @cached_property
    def lake(self) -> PortableStore:
        """The lake, for a function to close over: `with lake.opened() as store`."""
        location = self._context.project.lake
        connections = self._context.connections.portable(filter(None, [location.connection]))
        return PortableStore(location, connections, DESCRIPTOR)

    @cached_property
    def partitions(self) -> int:
        """How many ways the cluster's owner wants work split. Some platforms take `auto`, which states no number."""
        stated = (self.spark.conf.get("spark.sql.shuffle.partitions") or "").strip()
        return int(stated) if stated.isdecimal() else _SPARKS_PARTITIONS

    def read(self, table: Table, columns: Sequence[str] | None = None) -> DataFrame:
        schema = table.schema if columns is None else pa.schema([table.schema.field(name) for name in columns])
        return self.read_parts(table.parts, schema)

    def read_parts(self, parts: Sequence[Part], schema: pa.Schema) -> DataFrame:
        """These columns of the parts, in order. A column that a part lacks is null."""
        return self.spread(in_tasks(parts), executor.reader(self.lake, schema), schema)

    def write_parts(self, frame: DataFrame, folder: str, schema: pa.Schema) -> list[Part]:
        """Write the rows under a folder of the lake. The list and the parts' names are in the frame's order."""
        columns = cast(DataFrame, frame.select(*map(quoted, schema.names)))
        written = self.each_partition(columns, executor.writer(self.lake, folder, schema))
        return [part for parts in written for part in parts]

    def spread(self, items: Sequence[Item], function: Callable[[Item], Iterable[Any]], schema: pa.Schema) -> DataFrame:
        """The rows that the function gives for each item, an item a task."""
        return self.map_as_sent(self.numbers(len(items)), executor.for_items(items, function), schema)

    def numbers(self, count: int) -> DataFrame:
        """A partition for each number from 0."""
        return cast(DataFrame, self.spark.range(0, count, 1, max(count, 1)))

    def gather(self, items: Sequence[Item], function: Callable[[Item], Answer]) -> list[Answer]:
        """The function's small answer for each item, an item a task."""
        return self.answers(self.spread(items, executor.answering(function), executor.ANSWERS)) if items else []

    def map(self, frame: DataFrame, function: Callable[[Batches], Iterable[Any]], schema: pa.Schema) -> DataFrame:
        """The rows that the function gives for each partition's batches."""
        # Spark labels instants with the session's zone, and cannot pass on a column that has a dot in its name.
        given = arrow_schema(frame.schema)
        numbered = cast(DataFrame, frame.toDF(*(f"_{number}" for number in range(len(given)))))
        return self.map_as_sent(
            numbered, lambda batches: function(each.rename_columns(given.names).cast(given) for each in batches), schema
        )

    def each_partition(self, frame: DataFrame, function: Callable[[Batches], Answer]) -> list[Answer]:
        """The function's small answer for each partition, in order."""
        return self.answers(self.map(frame, executor.answering(function), executor.ANSWERS))

    def stream(self, frame: DataFrame) -> Iterator[pa.Table]:
        """The rows in order, through this process, with failures already ours."""
        try:
            yield from stream(frame)
        except _FAILURES as error:
            raise self.explain(error) from None

    def explain(self, error: Exception) -> SeamlineError:
        return explain(error, self._key, _VERSIONS)

    def map_as_sent(
        self, frame: DataFrame, function: Callable[[Batches], Iterable[Any]], schema: pa.Schema
    ) -> DataFrame:
        """Like `map`, for a frame that has plain names and no instants."""
        return cast(DataFrame, frame.mapInArrow(self._task(function, schema), spark_schema(schema)))

    def answers(self, frame: DataFrame) -> list[Any]:
        """What a function wrapped in `executor.answering` gave."""
        return [unseal(self._key, answer) for rows in self.stream(frame) for answer in rows[0].to_pylist()]

    def _task(self, function: Callable[..., Iterable[Any]], schema: pa.Schema) -> Callable[..., Batches]:
        sealed = seal(self._key, (function, arrow_schema(spark_schema(schema))))
        started: list[Any] = []

        # This is sent as code, and names nothing of ours until it has seen that the executor has the same Seamline.
        def run(*inputs: Any) -> Any:
            if not started:
                from importlib import import_module, metadata

                for name, wanted in _VERSIONS.items():
                    found = next((each.version for each in metadata.distributions(name=name)), "none")
                    if found != wanted:
                        raise ImportError(f"{VERSION_MARK}{name}={found}")
                started.append(import_module("seamline.engine.spark.executor").start(sealed))
            return started[0](*inputs)

        return run
