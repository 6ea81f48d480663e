"""The list of records that have left, from which one that comes back gets its person's id again.

It holds a record's table and person id. Its key, and the values that tell whether it is still the same human's, are
keyed hashes.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from seamline.identifiers.text import FROM_EMAIL, PLACEHOLDER, SEPARATOR
from seamline.lake import Lake, Part, PartWriter, Table
from seamline.lake.erasures import Suppression
from seamline.lake.parts import fresh_name, read_part
from seamline.lake.table import stored_schema
from seamline.privacy.filter.erased import alone, has_key
from seamline.privacy.filter.roles import PERSON
from seamline.stitch.ids.assign import is_erased_id
from seamline.stitch.ids.merged import follow_merges, merges
from seamline.stitch.normalise.inputs import NOT_KNOWN, CleanedRecords, identities_of
from seamline.stitch.records import RecordLayout
from seamline.stitch.snapshot import SnapshotFiles
from seamline.stitch.state import DEPARTED_FOLDER
from seamline.stores import Store

_POINTS = {"given-name": (2, -4), "surname": (1, -2), "birthdate": (2, -4), "email": (2, -1), "phone": (1, -1)}
"""What a value adds if it is as it was, and if it differs. A record is the same human's if the sum is positive.
Relatives share a surname and contacts, so those do not outweigh another given name or birthdate."""
_CONTACTS = ("email", "phone")
_FEWEST_REMEMBERED = 1_000_000
NO_DEPARTED = pl.DataFrame(
    schema={"source_table": pl.String, "person_id": pl.String}
    | dict.fromkeys(("departure", "key", "record", *_POINTS), pl.Int64)
)
"""`departure` is how many records had left before. `record` is the hash by which an erasure would name the record."""
Slots = Mapping[str, Sequence[int]]


def compared_slots(layout: RecordLayout) -> Slots:
    """Where a cleaned record has the values that are remembered of it."""
    return {kind: layout.of_kind(kind) for kind in _POINTS}


@dataclass(frozen=True)
class LastValues:
    """The records' cleaned values as the last run had them, which can be read whatever the tags have become."""

    files: SnapshotFiles
    slots: Slots
    former_names: Mapping[str, str]
    """The name that each table which has been renamed since has in the snapshot."""

    def packed(self, store: Store, members: pl.DataFrame, cleaned: CleanedRecords | None) -> pl.Series:
        """Each member's values. `cleaned` has them all, if they are in memory already."""
        identities = identities_of(members["source_table"].replace(self.former_names), members["record_key"])
        numbers = np.unique((identities >> 32) * len(self.files.sizes) >> 32).tolist()
        shards = (CleanedRecords.of(self.files.read(store, "rows", number)) for number in numbers)
        packed = pl.repeat(None, len(members), dtype=pl.String, eager=True)
        for shard in [cleaned] if cleaned else shards:
            rows = shard.rows_of(identities)
            found = np.flatnonzero(rows != NOT_KNOWN)
            packed = packed.scatter(found, pl.Series(shard.packed.take(rows[found])))
        return packed


@dataclass(frozen=True)
class Departed:
    """The list as the last run left it, and what this run needs to bring it up to date. It can be pickled."""

    parts: list[Part]
    erased: Suppression
    slots: Slots
    last: LastValues | None
    departures: int
    """How many records have ever left."""
    remembered: int
    """For how many further departures a record is remembered."""
    erased_ids: Sequence[str] = ()

    @classmethod
    def of(cls, lake: Lake, identities: Table, damaged: Sequence[str], slots: Slots, last: LastValues | None) -> Self:
        state = identities.state
        parts = [part for part in parts_of(identities) if not part.path.endswith(tuple(damaged))]
        remembered = max(_FEWEST_REMEMBERED, 2 * state.get("most_records", 0))
        return cls(parts, Suppression.of(lake), slots, last, state.get("departures", 0), remembered)

    def without_the_erased(self, lake: Lake) -> Self:
        """The list without any record of a person whose id, or one of whose records or own contacts, is erased."""

        def erased_among(rows: pl.DataFrame) -> pl.Series:
            ids, hashes = rows["person_id"], pl.Series(self.erased.hashes.view(np.int64)).implode()
            is_erased = pl.Series(is_erased_id(self.erased, ids))
            return rows.filter(is_erased | pl.any_horizontal(pl.col("record", *_CONTACTS).is_in(hashes)))["person_id"]

        batches = (pl.DataFrame(batch) for part in self.parts for batch in read_part(lake.store, part))
        ids, merged = pl.concat(map(erased_among, batches if self.parts else [NO_DEPARTED])).unique(), merges(lake)
        people = follow_merges(merged, ids)
        former = merged["old_id"].filter(follow_merges(merged, merged["old_id"]).is_in(people.implode()))
        return replace(self, erased_ids=[*people, *former])

    def read(self, store: Store, columns: Sequence[str] = NO_DEPARTED.columns) -> pl.DataFrame:
        batches = (batch for part in self.parts for batch in read_part(store, part, columns))
        return pl.concat([NO_DEPARTED.select(columns), *map(pl.DataFrame, batches)])

    def leaving(self, store: Store, members: pl.DataFrame, cleaned: CleanedRecords | None = None) -> pl.DataFrame:
        """The list's rows for these rows of `identities`, except those that leave because they were erased."""
        if members.is_empty():
            return NO_DEPARTED
        packed = self.last.packed(store, members, cleaned) if self.last else pl.lit(None, pl.String)
        rows = self._hashed(members.with_columns(packed=packed), self.last.slots if self.last else self.slots)
        by_table = rows.partition_by("source_table", as_dict=True).items()
        rows = pl.concat(
            own.with_columns(record=self._hashes(f"record {table}", own["record_key"])) for (table,), own in by_table
        )
        is_erased = np.isin(rows["record"], self.erased.hashes.view(np.int64))
        rows = rows.filter(~(is_erased | has_key(self.erased, PERSON, rows["person_id"])))
        return rows.with_columns(departure=pl.lit(self.departures, pl.Int64)).select(NO_DEPARTED.columns)

    def key_hashes(self, keys: pl.Series) -> pl.Series:
        return self._hashes("departed key", keys)

    def arriving(self, keys: pl.DataFrame, cleaned: CleanedRecords, rows: pl.Series) -> pl.DataFrame:
        """These rows, which have no id, each with its `row` and the hashes that the list would have for it."""
        records = keys[rows].select(pl.col("source_table").cast(pl.String), "record_key")
        packed = pl.Series(cleaned.packed.take(rows.to_numpy()), dtype=pl.String)
        return self._hashed(records.with_columns(row=rows, packed=packed), self.slots).drop("record_key")

    def take_returning(self, listed: pl.DataFrame, arriving: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The arriving records that were here before, each with its `person_id` of then, and the rest of the list."""
        is_recent = pl.col("departure") >= self.departures - self.remembered
        listed = listed.filter(is_recent, ~pl.col("person_id").is_in(self.erased_ids)).with_row_index("entry")
        pairs = arriving.join(listed, on=["source_table", "key"], suffix=" then")
        now, then = ([pl.col(kind + suffix) for kind in _POINTS] for suffix in ("", " then"))
        points = pl.sum_horizontal(
            (new == old).replace_strict({True: same, False: other}, return_dtype=pl.Int8)
            for new, old, (same, other) in zip(now, then, _POINTS.values(), strict=True)
        )
        # With no values on one side, the key is all that there is to go by, as for a record that never left.
        pairs = pairs.filter((points > 0) | pl.coalesce(now).is_null() | pl.coalesce(then).is_null())
        best = pairs.sort(points, "departure", "person_id").unique(["source_table", "key"], keep="last")
        return best.select(*arriving.columns, "person_id"), listed.join(pairs, on="entry", how="anti").drop("entry")

    def _hashed(self, records: pl.DataFrame, slots: Slots) -> pl.DataFrame:
        """The records with a hash of their key, and of each value in `packed`, in place of that."""
        cells, keys = records["packed"].str.split(SEPARATOR), records["record_key"]

        def hashes(kind: str) -> pl.Series:
            texts = (pl.lit(cells).list.get(slot, null_on_oob=True) for slot in slots[kind])
            own = (pl.when(text.str.contains(f"^[^{PLACEHOLDER}{FROM_EMAIL}]")).then(text) for text in texts)
            values = records.with_columns(value=pl.coalesce(*own, pl.lit(None, pl.String)))["value"]
            if kind in _CONTACTS:  # As the suppression list has them, so that an erasure finds them by that alone.
                return self._hashes(alone(kind), values)
            return self._hashes(f"departed {kind}", keys + SEPARATOR + values)  # So that common names do not stand out.

        return records.drop("packed").with_columns(
            key=self.key_hashes(keys), **{kind: hashes(kind) for kind in _POINTS}
        )

    def _hashes(self, kind: str, values: pl.Series) -> pl.Series:
        hashes = pl.Series(self.erased.hashed(kind, values.fill_null("")).view(np.int64))
        return hashes.set(values.is_null(), None)


def parts_of(identities: Table) -> list[Part]:
    """The files of the list that was published with this version of `identities`."""
    return [Part(*part) for part in identities.state.get(DEPARTED_FOLDER, ())]


def write_departed(store: Store, state_folder: str, frames: Iterable[pl.DataFrame], shard: int = 0) -> list[Part]:
    schema, name = stored_schema(NO_DEPARTED.to_arrow().schema), f"{shard:05}-{fresh_name()}"
    with PartWriter(store, f"{state_folder}/{DEPARTED_FOLDER}", schema, name) as writer:
        for rows in frames:
            writer.write(rows)
    return writer.parts
