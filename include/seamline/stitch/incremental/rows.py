"""How the rows of the last run, and of a subset, correspond to today's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array
from seamline.kernels.pairs import pack, unpack
from seamline.stitch.embedded.cache import RunCache
from seamline.stitch.layout import RecordLayout
from seamline.stitch.match.block import BlockingKeys
from seamline.stitch.normalise.inputs import NOT_KNOWN, CleanedRecords, later_rows
from seamline.stitch.normalise.junk import blank_again
from seamline.stitch.records import Records
from seamline.stitch.snapshot import Snapshot


class RowChanges:
    """Which records came and went since the last run. One that changed did both, and its other row is NOT_KNOWN."""

    def __init__(self, earlier_rows: Array, earlier_records: int) -> None:
        self.earlier_rows = earlier_rows.astype(np.intp)  # As numpy would make it for each look-up.
        self.later_rows = later_rows(self.earlier_rows, earlier_records)
        self.came = np.flatnonzero(earlier_rows == NOT_KNOWN)
        self.gone = np.flatnonzero(self.later_rows == NOT_KNOWN)

    def including(self, rows: Array) -> "RowChanges":
        """These changes, with these of today's rows counted as changed too."""
        if (self.earlier_rows[rows] == NOT_KNOWN).all():
            return self
        earlier_rows = self.earlier_rows.copy()
        earlier_rows[rows] = NOT_KNOWN
        return RowChanges(earlier_rows, len(self.later_rows))

    def subset(self, rows: Iterable[Array] = (), earlier_rows: Iterable[Array] = ()) -> "Subset":
        """The records that came, and these others if they are still there."""
        return Subset(len(self.earlier_rows), [self.came, *rows, *map(self.later_rows.take, earlier_rows)])

    def forward(self, earlier_pairs: Array) -> Array:
        """The pairs in today's rows; negative if either record went."""
        return pack(*map(self.later_rows.take, unpack(earlier_pairs)))

    def backward(self, pairs: Array) -> Array:
        """The pairs in the last run's rows; negative if either record came."""
        return pack(*map(self.earlier_rows.take, unpack(pairs)))

    def carry(self, earlier: Array, rows: Array, values: Array) -> Array:
        """The last run's value for each record, except for these rows, which include all that came."""
        carried = earlier.take(self.earlier_rows)
        carried[rows] = values
        return np.asarray(carried)

    def carry_cells(self, earlier: pl.DataFrame, redone: "Subset", cells: pl.DataFrame) -> pl.DataFrame:
        """As `carry`, for frames with a `row`. In `cells` that is a position among the redone."""
        rows = self.later_rows[earlier["row"].to_numpy()]
        kept = earlier.with_columns(row=rows).filter((rows != NOT_KNOWN) & ~redone.has[rows])
        found = cells.with_columns(row=redone.rows[cells["row"]])
        return pl.concat([kept.cast(cells.schema), found.cast(cells.schema)])


class Subset:
    """Some of the rows, in order. A stage can work on them as if they were all the records."""

    def __init__(self, records: int, rows: Iterable[Array]) -> None:
        has = np.zeros(records + 1, np.bool_)  # NOT_KNOWN indexes the extra, last place.
        for some in rows:
            has[some] = True
        self.has = has[:-1]
        self.rows = np.flatnonzero(self.has).astype(np.int32)

    @cached_property
    def positions(self) -> Array:
        """Each row's position among these, or NOT_KNOWN."""
        return later_rows(self.rows, len(self.has))

    def inward(self, pairs: Array) -> Array:
        """The pairs as positions among these rows."""
        return pack(*map(self.positions.take, unpack(pairs)))

    def outward(self, pairs: Array) -> Array:
        """The inverse of `inward`."""
        return pack(*map(self.rows.take, unpack(pairs)))


def groups_of(labels: Array, rows: Iterable[Array]) -> Array:
    """The rows that share a label with any of these. NOT_KNOWN is passed over."""
    chosen = Subset(len(labels), (labels[some[some != NOT_KNOWN]] for some in rows))
    return np.flatnonzero(chosen.has.take(labels))


class LastRun(NamedTuple):
    snapshot: Snapshot
    cache: RunCache
    keys: BlockingKeys


@dataclass(frozen=True)
class PackedRecords:
    """One run's records, of which only those that are asked for are unpacked."""

    cleaned: CleanedRecords
    junk: pl.DataFrame
    layout: RecordLayout
    apply_frequencies: Callable[[Records], None]

    def take(self, rows: Array) -> Records:
        """The records of these rows, which are in order, ready for comparing."""
        records = self.cleaned.records(self.layout, rows)
        blank_again(records, self.junk, rows)
        self.apply_frequencies(records)
        return records
