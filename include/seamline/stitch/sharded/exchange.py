"""Stages of work over shards, and the mail that passes from one stage to the next.

A stage is a function of one shard. It reads the mail that the stage before sent it and the files that it has kept,
and sends mail on. Mail is whole frames, so an engine shuffles a few large rows rather than many small ones.

A stage may run twice. It gives the same result, and never keeps a file under a name that it reads.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.project import TaggedTable
from seamline.config.stitch import Stitch
from seamline.kernels.compiled import Array, release_memory
from seamline.kernels.pairs import run_bounds
from seamline.stitch.layout import RecordLayout
from seamline.stitch.snapshot import SnapshotFiles
from seamline.stores import Store

MAIL_SCHEMA = pa.schema({"to": pa.int32(), "sender": pa.int32(), "topic": pa.string(), "content": pa.binary()})
_NOTES = "notes"


@dataclass(frozen=True)
class ShardSetup:
    """What every shard knows."""

    tables: list[TaggedTable]
    layout: RecordLayout
    country: str
    settings: Stitch
    secret: bytes = field(repr=False)
    shards: int
    scratch: str
    snapshot: SnapshotFiles
    """The one that this run writes. It has the shards' sizes once they are enrolled."""

    @property
    def records(self) -> int:
        return sum(self.snapshot.sizes)

    def shard_of_row(self, rows: Array) -> Array:
        return np.searchsorted(self.snapshot.starts, rows, "right") - 1

    def shard_of_hash(self, hashes: Array | pl.Series) -> Array:
        """Shards divide 64-bit hashes into ranges."""
        return np.asarray((np.asarray(hashes) >> 32) * self.shards >> 32)

    def kept(self, store: Store, name: str, shard: int) -> pl.DataFrame:
        return pl.DataFrame(_unpacked(store.read_bytes(self.path(name, shard))))

    def path(self, name: str, shard: int) -> str:
        return f"{self.scratch}/{name}-{shard:05}.arrow"


class Shard:
    def __init__(self, setup: ShardSetup, store: Store, number: int, mail: Iterable[pa.RecordBatch]) -> None:
        self.setup, self.store, self.number = setup, store, number
        self._inbox: dict[str, list[tuple[int, pa.Buffer]]] = defaultdict(list)
        self._outbox: list[tuple[int, str, bytes]] = []
        for batch in mail:
            for sender, topic, content in zip(*batch.columns[1:], strict=True):
                self._inbox[topic.as_py()].append((sender.as_py(), content.as_buffer()))
        self.notes: dict[str, Any] = json.loads(self._inbox[_NOTES][0][1].to_pybytes()) if self._inbox else {}
        """Plain data of a bounded size, for whoever started the stages."""

    @property
    def first_row(self) -> int:
        return int(self.setup.snapshot.starts[self.number])

    def send(self, topic: str, rows: pl.DataFrame, to: Array | pl.Series | int) -> None:
        """Send each row to its shard. If every shard sends on a topic, every shard can receive on it."""
        self._post(self.number, topic, _packed(_arrow(rows.clear())))
        to = np.broadcast_to(np.asarray(to, np.int16), len(rows))
        order = np.argsort(to, kind="stable")
        table, to = _arrow(rows[order]), to[order]
        for start, end in pairwise(run_bounds(to)):
            self._post(int(to[start]), topic, _packed(table[start:end]))

    def reply(self, topic: str, rows: pl.DataFrame) -> None:
        """Send each row to the shard in its column `sender`."""
        self.send(topic, rows.drop("sender"), rows["sender"])

    def broadcast(self, topic: str, rows: pl.DataFrame) -> None:
        content = _packed(_arrow(rows))
        for shard in range(self.setup.shards):
            self._post(shard, topic, content)

    def receive(self, topic: str) -> pl.DataFrame:
        """The rows, with their `sender`, in the order of senders. A topic is received once."""
        letters = sorted(self._inbox.pop(topic), key=lambda letter: letter[0])
        tables = [_unpacked(content) for _, content in letters]
        senders = np.repeat(np.array([sender for sender, _ in letters], np.int16), list(map(len, tables)))
        return pl.DataFrame(pa.concat_tables(tables).combine_chunks()).with_columns(sender=senders)

    def keep(self, name: str, rows: pl.DataFrame) -> None:
        """Write rows to the lake for this shard's later stages."""
        self.store.write_bytes(self.setup.path(name, self.number), _packed(_arrow(rows)))

    def kept(self, name: str) -> pl.DataFrame:
        return self.setup.kept(self.store, name, self.number)

    def outgoing(self) -> pa.Table:
        self._post(self.number, _NOTES, json.dumps(self.notes).encode())
        to, topics, contents = zip(*self._outbox, strict=True)
        self._outbox = []
        return pa.table([to, [self.number] * len(to), topics, contents], schema=MAIL_SCHEMA)

    def _post(self, to: int, topic: str, content: bytes) -> None:
        self._outbox.append((to, topic, content))


Stage = Callable[[Shard], None]
Notes = list[dict[str, Any]]
"""By shard."""


class Runner(Protocol):
    @property
    def scratch(self) -> str:
        """A folder of the lake that is deleted after the run."""

    def run(self, setup: ShardSetup, *stages: Stage) -> Notes:
        """Run the stages in turn on every shard. The last sends no mail."""


def together(*stages: Stage) -> Stage:
    """One stage that does the work of several, which saves shuffles."""
    return partial(_each, stages)


def work(setup: ShardSetup, store: Store, stage: Stage, number: int, mail: Iterable[pa.RecordBatch]) -> pa.Table:
    shard = Shard(setup, store, number, mail)
    stage(shard)
    release_memory()
    return shard.outgoing()


def run_here(setup: ShardSetup, store: Store, stages: Sequence[Stage]) -> Notes:
    """As `Runner.run`, in this process."""
    mail = MAIL_SCHEMA.empty_table()
    for stage in stages:
        inboxes = (mail.filter(mail["to"].to_numpy() == number).to_batches() for number in range(setup.shards))
        mail = pa.concat_tables([work(setup, store, stage, number, inbox) for number, inbox in enumerate(inboxes)])
    return notes_in([mail])


def notes_in(mail: Iterable[pa.Table]) -> Notes:
    letters = sorted((letter["sender"], letter["content"]) for batch in mail for letter in batch.to_pylist())
    return [json.loads(content) for _, content in letters]


def each_kind(rows: pl.DataFrame, kinds: int) -> Iterator[pl.DataFrame]:
    """The rows of each `kind` from 0 on, so that one topic can carry every rule or group of slots."""
    found = rows.partition_by("kind", as_dict=True)
    return (found.pop((kind,), rows.clear()) for kind in range(kinds))


def of_kinds(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The inverse of `each_kind`."""
    return pl.concat(rows.with_columns(kind=pl.lit(kind, pl.Int16)) for kind, rows in enumerate(frames))


def _each(stages: Sequence[Stage], shard: Shard) -> None:
    for stage in stages:
        stage(shard)


def _arrow(rows: pl.DataFrame) -> pa.Table:
    return rows.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


def _packed(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(
        sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    ) as writer:
        writer.write_table(rows)
    return bytes(sink.getvalue())


def _unpacked(content: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
