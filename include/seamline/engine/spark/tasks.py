"""The shapes of function that `Cluster` sends to executors."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from seamline.engine.spark import executor
from seamline.engine.spark.places import Place
from seamline.engine.spark.sealing import seal
from seamline.lake.parts import Part, PartWriter, fresh_name, read_part

Batches = Iterator[pa.RecordBatch]
ANSWERS = pa.schema([("answer", pa.binary())])


def for_items(items: Sequence[Any], function: Callable[[Any], Iterable[Any]]) -> Callable[[Batches], Iterator[Any]]:
    def run(batches: Batches) -> Iterator[Any]:
        for number in [number for batch in batches for number in batch[0].to_pylist()]:
            yield from function(items[number])

    return run


def answering(function: Callable[[Any], Any]) -> Callable[[Any], list[pa.Table]]:
    return lambda given: [pa.table([[seal(executor.session_key(), function(given))]], ANSWERS)]


def with_schema(function: Callable[[Batches], Iterable[Any]], schema: pa.Schema) -> Callable[[Batches], Iterable[Any]]:
    """Spark labels instants with the session's zone, and cannot pass on a column that has a dot in its name."""
    return lambda batches: function(batch.rename_columns(schema.names).cast(schema) for batch in batches)


def reader(lake: Place, schema: pa.Schema) -> Callable[[Sequence[Part]], Iterator[pa.Table]]:
    def read(parts: Sequence[Part]) -> Iterator[pa.Table]:
        with lake.opened() as store:
            for batch in (batch for part in parts for batch in read_part(store, part, schema.names)):
                present = batch.schema.names
                yield pa.table(
                    {name: batch[name] if name in present else pa.nulls(len(batch)) for name in schema.names}
                )

    return read


def writer(lake: Place, folder: str, schema: pa.Schema, name: str = "") -> Callable[[Iterable[Any]], list[Part]]:
    job = name or fresh_name()

    def write(batches: Iterable[Any]) -> list[Part]:
        # Each attempt has names of its own, so a lost or a speculative one overwrites nothing.
        attempt = f"{job}-{task_number():06}-{secrets.token_hex(4)}"
        with lake.opened() as store, PartWriter(store, folder, schema, attempt) as parts:
            for batch in batches:
                parts.write(batch)
        return parts.parts

    return write


def task_number() -> int:
    task = TaskContext.get()
    assert task
    return task.partitionId()
