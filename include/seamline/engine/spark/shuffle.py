"""What executors do with blocks: hand them to Spark's shuffle, take them from it, and keep them in the lake."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import polars as pl
import pyarrow as pa

from seamline.engine.parts import OpenLake, packed
from seamline.engine.rows import KeptBatch, gathered
from seamline.engine.shuffle import BLOCK_BYTES, Block, Frames, Receiver, in_slices
from seamline.engine.spark.executor import Batches, task_context
from seamline.lake.parts import fresh_name
from seamline.lake.spill import encoded

BLOCKS = pa.schema(
    {
        "partition": pa.int32(),
        "topic": pa.string(),
        "sender": pa.int32(),
        "content": pa.binary(),
        "task": pa.int32(),
        "number": pa.int32(),
    }
)
ORDER = ("topic", "task", "number")
"""Sorting a partition by these columns puts each topic's blocks back in the order sent."""
MARKER = ("int(id)", "''", "0", "x''", "-1", "0")
"""SQL for a block that sorts first. Each partition gets one, so that it knows its number and runs even if empty."""


def send(blocks: Iterable[Block]) -> Iterator[pa.Table]:
    task = task_context().partitionId()
    numbered = ((*block, task, number) for number, block in enumerate(blocks))
    for rows in packed(numbered, lambda row: len(row[3]), BLOCK_BYTES):
        yield pa.table(list(map(list, zip(*rows, strict=True))), BLOCKS)


def receive(receiver: Receiver, batches: Batches) -> Iterable[object]:
    blocks = (Block(**row) for batch in batches for row in batch.select(Block._fields).to_pylist())
    marker = next(blocks, None)
    return receiver(marker.partition, blocks) if marker else ()


def keep(lake: OpenLake, folder: str, frames: Frames) -> list[tuple[str, int, int, int]]:
    """Write the rows to one file, and return its path with each batch's offset, length and number of rows."""
    batches = (some for frame in gathered(frames, BLOCK_BYTES // 2) for some in in_slices(frame))
    if (first := next(batches, None)) is None:
        return []
    path, offset, written = f"{folder}/{fresh_name()}.arrows", 0, []
    with lake() as store, store.create(path) as file:
        for rows in chain([first], batches):
            file.write(content := encoded(rows, "lz4"))
            written.append((path, offset, len(content), len(rows)))
            offset += len(content)
    return written


def kept_batch(lake: OpenLake, path: str, offset: int, length: int, rows: int) -> KeptBatch:
    return KeptBatch(rows, partial(_read, lake, path, offset, length))


def _read(lake: OpenLake, path: str, offset: int, length: int) -> pl.DataFrame:
    with lake() as store, store.open(path) as file:
        file.seek(offset)
        return pl.read_ipc_stream(file.read(length))
