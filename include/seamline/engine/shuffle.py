"""The shuffle, and the little else that a back end must provide.

Rows cross a shuffle in blocks of Arrow, because Spark's cost is by the row and a block is one row to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import polars as pl

from seamline.engine.parts import Item, OpenLake
from seamline.lake.spill import Compression, encoded

Answer = TypeVar("Answer")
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


class Backend(ABC):
    """Where tasks run. A task may run twice, so it writes only under fresh names or writes the same bytes again."""

    compression: Compression

    @property
    @abstractmethod
    def lake(self) -> OpenLake:
        """The lake, in a form that a kernel can close over."""

    @property
    @abstractmethod
    def scratch(self) -> str:
        """A folder of the lake that is deleted when the engine closes."""

    @abstractmethod
    def partition_count(self, held: int, streamed: int = 0) -> int:
        """How many ways to split work that holds this many rows in memory, and passes this many through."""

    @abstractmethod
    def start(self, items: Sequence[Item], kernel: Callable[[Item], Iterable[Any]]) -> list[Branch]:
        """Branches that give the kernel's output for each item in turn, an item a task."""

    @abstractmethod
    def shuffle(self, count: int, senders: Sequence[Branch], receiver: Receiver) -> Branch:
        """A branch that gives the receiver's output for each of `count` partitions in turn, even an empty one.

        The senders give blocks. A partition gets its own sorted by topic, and within a topic in the order sent.
        """

    @abstractmethod
    def answers(self, branches: Sequence[Branch], kernel: Callable[[Iterable[Any]], Answer]) -> list[Answer]:
        """Run the branches, and return the kernel's small answer for each run of their output, in order."""

    def gather(self, items: Sequence[Item], kernel: Callable[[Item], Answer]) -> list[Answer]:
        """The kernel's small answer for each item, an item a task."""
        branches = self.start(items, lambda item: [kernel(item)])
        return [answer for answers in self.answers(branches, list) for answer in answers]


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
