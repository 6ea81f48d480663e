"""What is published of the people once they are settled: their ids, households and foreign keys."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from seamline.config.project import TaggedTable
from seamline.identifiers.key import is_mixed_case
from seamline.kernels.compiled import Array, kernel, prefetch, read_only
from seamline.kernels.hashing import NO_VALUE, hash_texts
from seamline.kernels.pairs import distinct, pack, unpack
from seamline.lake.blocklist import BLOCKED_CELLS_FOLDER, BLOCKED_CELLS_SCHEMA
from seamline.stitch.cluster.reasons import Clustering
from seamline.stitch.fields import RARITIES, SURNAME, VALUES
from seamline.stitch.ids.assign import Assignment, EarlierIds, keyed_ids
from seamline.stitch.match.evidence import rarity_of
from seamline.stitch.normalise.junk import only_junk
from seamline.stitch.possible_matches import confidence_and_reason, possible_matches
from seamline.stitch.records import HOME, PERSONAL_KINDS, UNIT, Cells, RecordLayout, Records
from seamline.stitch.state import CHANGES, IDENTITIES, POSSIBLE_MATCHES
from seamline.stores import Store

MOST_DISTINCT = {
    slot: VALUES[kind].most_distinct for slot, kind in enumerate(PERSONAL_KINDS) if VALUES[kind].most_distinct
}
_LOOK_AHEAD = 16
_OWNERS_SCHEMA = pl.Schema({"slot": pl.UInt16, "row": pl.UInt32, "value": pl.String, "spelling": pl.String})
SUSPICIOUSLY_LARGE = 500


@dataclass(frozen=True)
class PersonTraits:
    """What only their records' values can tell about each person."""

    homes: Array
    """By label, a hash of the person's surname and address, from which their household's id is made."""
    mixed: Array
    """By label, a bit for each of MOST_DISTINCT that the person exceeds."""
    key_owners: pl.DataFrame

    @classmethod
    def of(cls, records: Records, labels: Array, updated: Array) -> Self:
        return cls(homes(records, labels, updated), _mixed(records, labels), _key_owners(records, labels))


def _mixed(records: Records, labels: Array) -> Array:
    mixed, sizes = np.zeros(len(labels), np.uint8), np.bincount(labels).take(labels)
    for bit, (slot, most) in enumerate(MOST_DISTINCT.items()):
        rows = np.flatnonzero(sizes > most)
        values = records.cells.values[rows, slot]
        held = pack(labels[rows], values.astype(np.uint32)).compress(values != NO_VALUE)
        people, _ = unpack(distinct(held))
        mixed[people[most:].compress(people[most:] == people[:-most])] |= 1 << bit
    return mixed


def homes(records: Records, labels: Array, updated: Array) -> Array:
    """By label, a hash of the person's surname and address, or NO_VALUE."""
    seeds = np.zeros(len(labels), np.uint64)
    # The first address that a table lists is the likeliest to be home, so it is applied last.
    for address in reversed(records.layout.of_kind("address")):
        merits = np.zeros(len(labels), np.int32)
        _best_homes(records.cells, address, read_only(labels.view()), read_only(updated.view()), merits, seeds)
    return seeds


@kernel
def _best_homes(cells: Cells, address: int, labels: Array, updated: Array, merits: Array, homes: Array) -> None:
    """By label, a hash of the newest address and its surname. A unit, and then the usual spelling, break a tie."""
    for row in range(len(labels)):
        soon = labels[min(row + _LOOK_AHEAD, len(labels) - 1)]
        prefetch(merits, soon * merits.itemsize)
        prefetch(homes, soon * homes.itemsize)
        values, label = cells.values[row], labels[row]
        home, unit, surname = values[address + HOME], values[address + UNIT], values[SURNAME]
        oddness = rarity_of(cells, row, address + HOME) + rarity_of(cells, row, SURNAME)
        merit = (2 * min(max(updated[row], 0), 1 << 19) + (unit != NO_VALUE) + 1) * 2 * RARITIES - oddness
        if home and surname and merit >= merits[label]:
            merits[label], homes[label] = merit, home + np.uint64(3) * unit + np.uint64(5) * surname


def _key_owners(records: Records, labels: Array) -> pl.DataFrame:
    """One cell of each foreign key that belongs to exactly one person, with its columns of `person_keys`."""
    found = [_OWNERS_SCHEMA.to_frame()]
    for slots in records.layout.groups("fk").values():
        cells = pl.concat(_key_cells(records, labels, slot) for slot in slots)
        # A spelling in mixed case is chosen if there is one, since it rules out the others in mixed case.
        cells = pl.concat([cells.filter("is_mixed"), cells.filter(~pl.col("is_mixed"))]).with_row_index("cell")
        keys = cells.group_by("hash").agg(pl.min("cell"), is_sole=pl.min("label") == pl.max("label"))
        for (slot,), own in cells[keys.filter("is_sole")["cell"]].group_by("slot"):
            rows = own["row"].to_numpy()
            spellings, is_exact = records.spellings(rows, slot), pl.Series(records.is_matched_exactly(slot)[rows])
            value = spellings.zip_with(is_exact, records.texts(rows, slot))
            spelling = spellings.set(~(is_exact | own["is_mixed"]), None)
            found.append(own.select("slot", "row", value=value, spelling=spelling))
    return pl.concat(found).sort("slot", "row")


def _key_cells(records: Records, labels: Array, slot: int) -> pl.DataFrame:
    values = records.values([slot])
    rows = np.flatnonzero(values).astype(np.uint32)
    is_mixed = is_mixed_case(records.texts(rows, records.layout.spellings[slot]))
    cells = pl.DataFrame({"row": rows, "hash": values[rows], "label": labels[rows], "is_mixed": is_mixed})
    return cells.with_columns(slot=pl.lit(slot, pl.UInt16))


@dataclass(frozen=True)
class People:
    """Records whose people and ids are settled: all of a project's, or one shard's share."""

    layout: RecordLayout
    identities: Array
    keys: pl.DataFrame
    clustering: Clustering
    traits: PersonTraits
    assignment: Assignment

    @property
    def labels(self) -> Array:
        return self.clustering.labels

    @property
    def ids(self) -> pl.Series:
        return self.assignment.person_ids

    @cached_property
    def possible_matches(self) -> pl.DataFrame:
        return possible_matches(self.clustering, self.layout, self.keys.with_columns(person_id=self.ids))

    def tables(self, day: date, secret: bytes) -> dict[str, Callable[[], pl.DataFrame]]:
        return {
            IDENTITIES: self._identities,
            POSSIBLE_MATCHES: lambda: self.possible_matches,
            CHANGES: lambda: self.assignment.changes.with_columns(day=day),
            "households": lambda: self._households(secret),
            "person_keys": self._person_keys,
        }

    def _identities(self) -> pl.DataFrame:
        return self.keys.with_columns(person_id=self.ids).hstack(confidence_and_reason(self.clustering, self.layout))

    def _households(self, secret: bytes) -> pl.DataFrame:
        """People with one surname at one address share a household. Anyone with no address has their own."""
        people = np.flatnonzero(self.labels == np.arange(len(self.labels), dtype=self.labels.dtype))
        ids, seeds = self.ids[people], self.traits.homes.take(people)
        homeless = np.flatnonzero(seeds == NO_VALUE)
        seeds[homeless] = hash_texts(ids[homeless])
        return pl.DataFrame({"person_id": ids, "household_id": keyed_ids(secret, "household", seeds)})

    def _person_keys(self) -> pl.DataFrame:
        owners = self.traits.key_owners
        namespaces = pl.Series("namespace", [slot.name for slot in self.layout.slots])[owners["slot"]]
        return owners.select(namespaces, "value", self.ids[owners["row"]].alias("person_id"), "spelling")

    def figures(self) -> Counter[str]:
        """Counts that add up over shares of the people."""
        sizes = np.bincount(self.labels)
        large = int(np.count_nonzero(sizes > SUSPICIOUSLY_LARGE))
        changes = dict(self.assignment.changes["change"].value_counts().rows())
        counts = {"records": len(self.labels), "people": int(np.count_nonzero(sizes)), "large": large}
        return Counter(changes | counts | {POSSIBLE_MATCHES: len(self.clustering.close)})

    def churn(self, earlier: EarlierIds) -> Counter[str]:
        """How many records had an id and have another now, what becomes of the ids, and a `mark` of this change."""
        rows, changes = self.assignment.unsettled, self.assignment.changes
        before, ids, is_returning = earlier.by_row[rows], self.ids[rows], earlier.is_returning(rows)
        # A record that comes back may join again the people who fell apart without it.
        is_restored = ids.is_in(changes.filter(change="returned")["new_id"].implode())
        moved = ((before != ids) & ~is_restored & ~pl.Series(is_returning)).fill_null(value=False)
        marks = (self.identities[rows[moved.to_numpy()]] | np.uint64(1)) * hash_texts(ids.filter(moved))
        mark = sum(marks.tolist()) + sum(hash_texts(changes.filter(change="retired")["old_id"]).tolist())
        counts = {"existing": earlier.by_row.count() - int(is_returning.sum()), "moved": len(marks), "mark": mark}
        counts["changed ids"] = before.filter(moved).n_unique()
        return Counter(counts | dict(changes["change"].value_counts().rows()))


def write_blocked_cells(
    store: Store, state_folder: str, shard: int, tables: Sequence[TaggedTable], keys: pl.DataFrame, junk: pl.DataFrame
) -> None:
    """Store the table, record and column that each junk cell came from."""
    layout = RecordLayout.fitting(table.tags for table in tables)
    sources = [
        (table.name, slot, column)
        for table in tables
        for slot, columns in enumerate(layout.source_columns(table.tags))
        for column in columns
    ]
    schema = pl.Schema({"source_table": keys.schema["source_table"], "slot": pl.UInt16(), "column": pl.String()})
    junk = only_junk(junk)
    cells = keys[junk["row"]].with_columns(junk["slot"])
    cells = cells.join(pl.DataFrame(sources, schema, orient="row"), on=["source_table", "slot"])
    if len(cells):
        with store.create(f"{state_folder}/{BLOCKED_CELLS_FOLDER}/{shard:05}.parquet") as file:
            cells.select(BLOCKED_CELLS_SCHEMA.names()).cast(BLOCKED_CELLS_SCHEMA).unique().write_parquet(file)
