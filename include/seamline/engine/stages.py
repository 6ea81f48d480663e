"""Work in stages over numbered shards, with a shuffle between one stage and the next."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import polars as pl

from seamline.engine.rows import Engine
from seamline.engine.shuffle import Block, to_blocks
from seamline.lake.spill import encoded
from seamline.stores import Store

Setup = TypeVar("Setup")
Notes = list[dict[str, Any]]
"""Each shard's notes, in the order of shards."""
_NOTES = "_notes"


class Shard(Generic[Setup]):
    """One shard during one stage. `setup` is what all the shards know."""

    def __init__(
        self, setup: Setup, store: Store, scratch: str, count: int, number: int, blocks: Iterable[Block]
    ) -> None:
        self.setup, self.store, self.count, self.number = setup, store, count, number
        self.scratch = scratch
        self.sent: list[Block] = []
        self._received: dict[str, list[Block]] = defaultdict(list)
        for block in blocks:
            self._received[block.topic].append(block)
        self.notes: dict[str, Any] = json.loads(self._received[_NOTES][0].content) if self._received else {}
        """A little JSON, which later stages can add to, and which goes back to the caller after the last."""

    def send(self, topic: str, rows: pl.DataFrame, to: Any) -> None:
        """Send rows to one shard, or each to its own if `to` is an array.

        A shard can receive on any topic that it has sent on, even if no rows come.
        """
        self.sent.append(Block(self.number, topic, self.number, encoded(rows.clear())))
        if len(rows):
            self.sent += to_blocks(rows, to, topic, "lz4", self.number)

    def reply(self, topic: str, rows: pl.DataFrame) -> None:
        """Send each row to the shard in its column `sender`."""
        self.send(topic, rows.drop("sender"), rows["sender"])

    def broadcast(self, topic: str, rows: pl.DataFrame) -> None:
        """Send all the rows to every shard."""
        content = encoded(rows.rechunk(), "lz4")
        self.sent += (Block(shard, topic, self.number, content) for shard in range(self.count))

    def receive(self, topic: str, sender: str = "sender") -> pl.DataFrame:
        """A topic's rows in the order of their senders, whose numbers go in a column. A topic is received once."""
        frames = (
            pl.read_ipc_stream(block.content).with_columns(pl.lit(block.sender, pl.Int16).alias(sender))
            for block in self._received.pop(topic)
        )
        return pl.concat(frames, rechunk=True)

    def keep(self, name: str, rows: pl.DataFrame) -> None:
        """Write rows to the scratch folder, for later stages and for the caller."""
        self.store.write_bytes(_path(self.scratch, name, self.number), encoded(rows.rechunk(), "lz4"))

    def kept(self, name: str) -> pl.DataFrame:
        return read_kept(self.store, self.scratch, name, self.number)


Stage = Callable[[Shard[Setup]], None]


def run_stages(engine: Engine, count: int, setup: Setup, *stages: Stage[Setup]) -> Notes:
    """Run the stages in turn on each of `count` shards. The last sends nothing."""
    lake, scratch = engine.lake, engine.scratch

    def run(some: Sequence[Stage[Setup]], number: int, blocks: Iterable[Block] = ()) -> Iterable[Block]:
        with lake() as store:
            for stage in some:
                shard = Shard(setup, store, scratch, count, number, blocks)
                stage(shard)
                blocks = [*shard.sent, Block(number, _NOTES, number, json.dumps(shard.notes).encode())]
        return blocks

    if count == 1:  # It sends only to itself, so one task can do it all.
        branches = engine.start([0], partial(run, stages))
    else:
        branches = engine.start(range(count), partial(run, stages[:1]))
        for stage in stages[1:]:
            branches = [engine.shuffle(count, branches, partial(run, [stage]))]
    return [json.loads(block.content) for blocks in engine.answers(branches, list) for block in blocks]


def read_kept(store: Store, scratch: str, name: str, shard: int) -> pl.DataFrame:
    """The rows that a shard has kept under a name."""
    return pl.read_ipc_stream(store.read_bytes(_path(scratch, name, shard)))


def _path(scratch: str, name: str, shard: int) -> str:
    return f"{scratch}/{name}-{shard:05}.arrow"
