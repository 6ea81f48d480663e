"""Records whose people are settled, and what is published of them: all of a project's, or one task's share."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from seamline.config.project import TaggedTable
from seamline.kernels.compiled import Array
from seamline.kernels.hashing import hash_texts
from seamline.lake.blocklist import BLOCKED_CELLS_SCHEMA
from seamline.stitch.ids.assign import Assignment, EarlierIds
from seamline.stitch.layout import Layout
from seamline.stitch.normalise import source_columns
from seamline.stitch.related import households, person_keys
from seamline.stitch.state import CHANGES, IDENTITIES
from seamline.stitch.traits import Traits

SUSPICIOUSLY_LARGE = 500


@dataclass(frozen=True)
class People:
    layout: Layout
    identities: Array
    keys: pl.DataFrame
    labels: Array
    traits: Traits
    assignment: Assignment

    @property
    def ids(self) -> pl.Series:
        return self.assignment.person_ids

    def name_of(self, row: int) -> str:
        return "{}:{}".format(*self.keys.row(row))

    def tables(self, day: date, secret: bytes) -> dict[str, Callable[[], pl.DataFrame]]:
        return {
            IDENTITIES: lambda: self.keys.with_columns(person_id=self.ids),
            CHANGES: lambda: self.assignment.changes.with_columns(day=day),
            "households": lambda: households(self.traits.homes, self.labels, self.ids, secret),
            "person_keys": lambda: person_keys(self.traits.key_owners, self.layout, self.ids),
        }

    def figures(self) -> Counter[str]:
        """Counts that add up over shares of the people."""
        sizes = np.bincount(self.labels)
        large = int(np.count_nonzero(sizes > SUSPICIOUSLY_LARGE))
        changes = dict(self.assignment.changes["change"].value_counts().rows())
        return Counter({**changes, "records": len(self.labels), "people": int(np.count_nonzero(sizes)), "large": large})

    def churn(self, earlier: EarlierIds) -> Counter[str]:
        """How many records had an id, how many have another now, and a sum that tells this change from others."""
        rows = self.assignment.unsettled
        ids = self.ids[rows]
        moved = (earlier.by_row[rows] != ids).fill_null(value=False)
        marks = (self.identities[rows[moved.to_numpy()]] | np.uint64(1)) * hash_texts(ids.filter(moved))
        return Counter(existing=earlier.by_row.count(), moved=len(marks), moves=sum(marks.tolist()))


def blocked_cells(
    tables: Iterable[TaggedTable], layout: Layout, keys: pl.DataFrame, junk: pl.DataFrame
) -> pl.DataFrame:
    """The tables' columns that the junk came from."""
    sources = [
        (table.name, slot, column)
        for table in tables
        for slot, columns in enumerate(source_columns(table.tags, layout))
        for column in columns
    ]
    schema = pl.Schema({"source_table": keys.schema["source_table"], "slot": pl.UInt16(), "column": pl.String()})
    cells = keys[junk["row"]].with_columns(junk["slot"])
    cells = cells.join(pl.DataFrame(sources, schema, orient="row"), on=["source_table", "slot"])
    return cells.select(BLOCKED_CELLS_SCHEMA.names()).cast(BLOCKED_CELLS_SCHEMA).unique()
