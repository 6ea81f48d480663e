"""The shuffle: the blocks in which rows move between tasks.

A block is some rows encoded as Arrow. Spark's cost is by the row, and a block is one row to it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from seamline.lake.spill import Compression, encoded

Frames = Iterable[pl.DataFrame]

BLOCK_BYTES = 16 << 20
_PARTITION = "_seamline_partition"


class Block(NamedTuple):
    """Some encoded rows on their way to a partition."""

    partition: int
    topic: str
    sender: int
    content: bytes


class Branch(NamedTuple):
    """Work that has not run yet: an input that only the back end understands, and a function over what it reads."""

    input: Any
    run: Callable[[Any], Iterable[Any]]

    def then(self, kernel: Callable[[Iterable[Any]], Iterable[Any]]) -> "Branch":
        """A branch that passes this one's output through the kernel, in the same task."""
        run = self.run
        return Branch(self.input, lambda read: kernel(run(read)))


Receiver = Callable[[int, Iterator[Block]], Iterable[Any]]
"""Takes a partition's number and its blocks."""


def to_blocks(rows: pl.DataFrame, to: Any, topic: str, compression: Compression, sender: int = 0) -> Iterator[Block]:
    """The rows in blocks. `to` is one partition's number, or an array with a number for each row."""
    routed = rows.with_columns(pl.lit(to).alias(_PARTITION))
    for (partition,), own in routed.partition_by(_PARTITION, as_dict=True, include_key=False).items():
        for some in in_slices(own):
            yield Block(partition, topic, sender, encoded(some, compression))


def in_slices(rows: pl.DataFrame) -> Frames:
    """The rows in slices that are small enough for a block."""
    return rows.iter_slices(int(len(rows) * BLOCK_BYTES / (rows.estimated_size() + 1)) + 1)


def by_topic(blocks: Iterator[Block], topics: Sequence[str]) -> list[Frames]:
    """The frames of each of these sorted topics. They are streamed, so the topics must be read in turn."""
    block = next(blocks, None)

    def frames(topic: str) -> Frames:
        nonlocal block
        while block and block.topic <= topic:
            if block.topic == topic:
                yield pl.read_ipc_stream(block.content)
            block = next(blocks, None)

    return [frames(topic) for topic in topics]
