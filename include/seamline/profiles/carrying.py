"""Carries people's rows over from the last customer 360, so that a quiet night builds only those who changed.

Beside each version lies its index: for each row in order, the person's digest and first record.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from seamline.engine import Frames, Rows
from seamline.errors import DataError, TransientError
from seamline.lake import Change, Table
from seamline.lake.parts import row_groups
from seamline.profiles.digests import DIGEST, WHO, who

FIRST_RECORD = "_first_record"
"""Text that sorts as the person's first record does."""
_INDEX = "index.parquet"
_MOST_CHANGED = 0.25
"""With more, it is as quick to build everybody."""
_MOST_HELD = 1_000_000
"""The fresh rows are held in memory all at once."""


@dataclass(frozen=True)
class Earlier:
    table: Table
    index: pl.DataFrame
    changed: pl.Series
    """WHO is new or has changed since."""
    stays: pl.Series
    """Whether each row still holds."""

    def with_fresh(self, fresh: Rows) -> Rows:
        """All people's rows in order, given those who changed."""
        old = fresh.engine.read(self.table, fresh.empty.drop(FIRST_RECORD).columns)
        return fresh.engine.spread([None], lambda _: self._merged(old.frames(), fresh.collect()), fresh.empty, old.size)

    def _merged(self, old: Frames, fresh: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Each old batch without the rows that no longer hold, and with the fresh rows that sort among them."""
        firsts, stays = self.index[FIRST_RECORD], self.stays.to_numpy()
        places = firsts.search_sorted(fresh[FIRST_RECORD]).to_numpy()
        start = taken = 0
        for rows in old:
            stop = start + len(rows)
            count = int(np.searchsorted(places, stop)) - taken
            kept = np.flatnonzero(stays[start:stop])
            gaps = np.searchsorted(kept, places[taken : taken + count] - start)
            both = pl.concat([rows.with_columns(firsts[start:stop]), fresh.slice(taken, count)], rechunk=True)
            yield both[np.insert(kept, gaps, len(rows) + np.arange(count))]
            start, taken = stop, taken + count
        yield fresh.slice(taken)


def earlier_version(table: Table, digests: pl.DataFrame) -> Earlier | None:
    """None if everybody is to be built."""
    if (index := _read_index(table)) is None:
        return None
    changed = digests.filter(~pl.col(DIGEST).is_in(index[DIGEST].implode()))[WHO]
    if len(changed) >= min(_MOST_CHANGED * len(digests), _MOST_HELD):
        return None
    return Earlier(table, index, changed, index[DIGEST].is_in(digests[DIGEST].implode()))


def _read_index(table: Table) -> pl.DataFrame | None:
    """A cluster writes none, an erasure drops it, and another tool's compaction may have reordered the rows."""
    if not (table.parts and table.is_as_written):
        return None
    try:
        # A lost or damaged file would otherwise fail every build, though a full one has no need of it.
        for part in table.parts:
            row_groups(table.store, part)
        return pl.read_parquet(table.read_state(_INDEX))
    except (TransientError, DataError, pl.exceptions.PolarsError):
        return None


def entries(people: pl.DataFrame) -> pl.DataFrame:
    return people.select(who("person_id"), FIRST_RECORD)


def write_index(table: Table, change: Change, written: list[pl.DataFrame], digests: pl.DataFrame) -> None:
    """`written` has the `entries` of the change's rows."""
    if written:
        index = pl.concat(written).join(digests, WHO, "left", maintain_order="left").drop(WHO)
        with table.store.create(f"{change.state_folder}/{_INDEX}") as file:
            index.write_parquet(file, compression="lz4", statistics=False)
