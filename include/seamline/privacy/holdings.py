"""The tables of a lake as erasure reads them, those that have left the project included."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from seamline.config.feeds import Feed
from seamline.context import Context
from seamline.lake import Part, Table
from seamline.lake.erasures import Suppression
from seamline.lake.history import PROVENANCE, Kind
from seamline.lake.ledger import Ledger
from seamline.lake.parts import read_part
from seamline.lake.table import stored_schema
from seamline.privacy.filter import Roles, Sieve, Sifted, roles_of, sift_rejects

KINDS: tuple[Kind, ...] = ("rows", "deletes", "rejects")
_JOINED_BYTES = 4 << 20


@dataclass(frozen=True)
class Holding:
    context: Context
    table: Table

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def feed(self) -> Feed | None:
        return self.context.project.feeds.get(self.name)

    @cached_property
    def has_history(self) -> bool:
        """A query can select a feed's provenance too, but it records what it was made from."""
        return set(PROVENANCE.names) <= set(self.table.schema.names) and not self.table.state

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.of(self.table) if self.has_history else Ledger()

    @cached_property
    def roles(self) -> Roles:
        return roles_of(self.context.project, self.name, tuple(self.ledger.shape.key) if self.ledger.shape else ())

    def history(self, kind: Kind) -> list[Part]:
        """Of every load: one that was corrected or undone can come back."""
        return [part for load in self.ledger.loads.values() for part in getattr(load, kind)]

    def versions(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Every row that the table has or, if it is a feed's, has had."""
        return self.read(self.history("rows") if self.has_history else self.table.parts, columns)

    def read(self, parts: list[Part], columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        batches = (batch for part in parts for batch in read_part(self.table.store, part, columns))
        # Another tool may have compacted it, with string views.
        return _joined(batch.cast(stored_schema(batch.schema)) for batch in batches)

    def sift(self, suppression: Suppression, parts: list[Part], kind: Kind = "rows") -> Iterator[Sifted]:
        sieve = Sieve(suppression, self.roles)
        for batch in self.read(parts):
            if kind == "rejects":
                yield sift_rejects(sieve, self.feed, batch)
            else:
                yield sieve.sift(batch) if kind == "rows" else sieve.sift_markers(batch)


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Each day leaves small parts, and sifting a few rows takes as long as sifting thousands."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if held and (batch.schema != held[0].schema or size + batch.nbytes > _JOINED_BYTES):
            yield _as_one(held)
            held, size = [], 0
        held.append(batch)
        size += batch.nbytes
    if held:
        yield _as_one(held)


def _as_one(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.concat_batches(batches) if batches[1:] else batches[0]


def holding(context: Context, name: str) -> Holding:
    return Holding(context, context.lake.table(name))


def holdings(context: Context) -> Iterator[Holding]:
    """Each is read when its turn comes."""
    return (holding(context, name) for name in context.lake.table_names())
