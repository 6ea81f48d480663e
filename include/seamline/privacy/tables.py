"""The tables of a lake with their history, as erasure reads them. Those that have left the project are included."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import polars as pl
import pyarrow as pa

from seamline.config.feeds import Feed
from seamline.context import Context
from seamline.lake import Part, Table
from seamline.lake.erasures import Suppression
from seamline.lake.history import PROVENANCE, Kind
from seamline.lake.ledger import Ledger
from seamline.lake.parts import read_part
from seamline.lake.table import stored_schema
from seamline.load.parse.rejects import with_candidates
from seamline.privacy.filter import ErasureFilter, Filtered, Roles, filter_rejects, roles_of
from seamline.privacy.values import FILE_COLUMNS, Values

KINDS: tuple[Kind, ...] = ("rows", "deletes", "rejects")
_JOINED_BYTES = 4 << 20


@dataclass(frozen=True)
class LakeTable:
    context: Context
    table: Table
    values: Values | None = None
    """Written values that `filtered` blanks too, in a feed."""

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def feed(self) -> Feed | None:
        return self.context.project.feeds.get(self.name)

    @cached_property
    def has_history(self) -> bool:
        """Whether it is a feed's. A query can select a feed's provenance too, but its table has a state."""
        return set(PROVENANCE.names) <= set(self.table.schema.names) and not self.table.state

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.of(self.table) if self.has_history else Ledger()

    @cached_property
    def roles(self) -> Roles:
        return roles_of(self.context.project, self.name, tuple(self.ledger.shape.key) if self.ledger.shape else ())

    def history(self, kind: Kind) -> list[Part]:
        """The parts of every load, since one that was corrected or undone can come back."""
        return [part for load in self.ledger.loads.values() for part in getattr(load, kind)]

    def versions(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Every row that the table has or, if it is a feed's, has had."""
        return self.read(self.history("rows") if self.has_history else self.table.parts, columns)

    def rejects(self) -> Iterator[pl.DataFrame]:
        """Every rejected row, with its candidate values."""
        batches = self.read(self.history("rejects"))
        return (with_candidates(self.context.project, self.name, pl.DataFrame(batch)) for batch in batches)

    def read(self, parts: list[Part], columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        batches = (batch for part in parts for batch in read_part(self.table.store, part, columns))
        # Another tool may have compacted it, with string views.
        return _joined(batch.cast(stored_schema(batch.schema)) for batch in batches)

    def filtered(self, suppression: Suppression, parts: list[Part], kind: Kind = "rows") -> Iterator[Filtered]:
        erased = ErasureFilter(suppression, self.roles)
        for batch in self.read(parts):
            if kind == "rejects":
                found = filter_rejects(erased, with_candidates(self.context.project, self.name, pl.DataFrame(batch)))
            else:
                found = erased.apply(batch) if kind == "rows" else erased.apply_to_deletes(batch)
            yield self._without_values(found, kind)

    def filtered_if_changed(
        self, suppression: Suppression, part: Part, kind: Kind = "rows"
    ) -> Iterator[Filtered] | None:
        """As `filtered`, or None if nothing in the part would change. Rows pass the filter only once."""
        batches = self.filtered(suppression, [part], kind)
        for count, batch in enumerate(batches):
            if batch.is_changed:
                # The filter may give rejects of an earlier version a new column, so those pass it again.
                again = self.filtered(suppression, [part], kind)
                before = again if kind == "rejects" else map(Filtered.untouched, self.read([part]))
                return chain(islice(before, count), [batch], batches)
        return None

    def _without_values(self, found: Filtered, kind: Kind) -> Filtered:
        if not (self.values and self.has_history):
            return found
        batch, names = found.batch, found.batch.schema.names
        # A rejected row's text is all that is known of it, and its name may be a namesake's.
        searched = [name for name in names if kind != "rejects" or name in FILE_COLUMNS]
        blanked, is_changed = self.values.blanked(batch.select(searched), self.roles)
        columns = [blanked[name] if name in searched else batch[name] for name in names]
        batch = pa.record_batch(columns, schema=batch.schema)
        return found._replace(batch=batch, is_mentioning=found.is_mentioning | is_changed)


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows in fewer batches. Each day leaves small parts, and a few rows cost as much as thousands."""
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


def lake_table(context: Context, name: str) -> LakeTable:
    return LakeTable(context, context.lake.table(name))


def lake_tables(context: Context, values: Values | None = None) -> Iterator[LakeTable]:
    """Every table of the lake. Each is opened only when its turn comes."""
    return (LakeTable(context, context.lake.table(name), values) for name in context.lake.table_names())
