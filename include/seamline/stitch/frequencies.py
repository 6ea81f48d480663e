"""How common each value is. Two Smiths are weaker evidence than two Zuccarellis."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from seamline.stitch.compiled import Array, in_parallel
from seamline.stitch.hashing import NO_VALUE, HashIndex
from seamline.stitch.layout import ADDRESS_KINDS, BIRTHDATE, GIVEN, PERSONAL_KINDS, SURNAME, Slot
from seamline.stitch.levels import RARITIES, STEPS_PER_BIT
from seamline.stitch.records import Records

_COMPARED_KINDS = (*PERSONAL_KINDS, "email", "phone", *ADDRESS_KINDS, "attribute")
# In a small project every value looks common, so values are counted among this many further records.
_UNSEEN_RECORDS = {
    "given-name": 300,
    "middle-name": 300,
    "surname": 1000,
    "birthdate": 10_000,
    "email": 100_000,
    "phone": 100_000,
    "address": 10_000,
    "home": 100_000,
    "address2": 30,
    "postal": 100,
    "city": 30,
    "attribute": 10,
}
_UNSEEN_IDENTIFIERS = 100_000
_SAMPLED_ATTRIBUTES = 1000
_SWAP_ODDS = 10
_ESTABLISHED_NAME = 6


@dataclass(frozen=True)
class Counts:
    """The values of one kind that occur more than once."""

    values: Array
    counts: Array
    total: int

    @classmethod
    def of(cls, values: Array, unseen_records: int) -> Self:
        distinct, counts = np.unique(values[values != NO_VALUE], return_counts=True)
        return cls(distinct[counts > 1], counts[counts > 1].astype(np.uint32), int(counts.sum()) + unseen_records)

    def others_with(self, values: Array) -> Array:
        """How many other records have each value."""
        return HashIndex(self.values).look_up((self.counts - 1).astype(np.float32), values, 0.5)

    def rarities(self, values: Array) -> Array:
        return HashIndex(self.values).look_up(self.rarity(self.counts - 1), values, int(self.rarity(0.5)))

    def rarity(self, others: Array | float) -> Array:
        bits = np.log2(max(self.total, 1) / others)
        return np.asarray(np.clip(np.rint(bits * STEPS_PER_BIT), 0, RARITIES - 1), np.uint8)


@dataclass(frozen=True)
class Frequencies:
    by_slot: dict[str, Counts]

    @classmethod
    def count(cls, records: Records) -> Self:
        groups, is_counted = records.layout.groups(*_COMPARED_KINDS), _one_row_each(records)

        def count(slot: Slot) -> Counts:
            is_identifier = slot.kind == "attribute" and _is_identifier(records, groups[slot][0])
            unseen = _UNSEEN_IDENTIFIERS if is_identifier else _UNSEEN_RECORDS.get(slot.kind, 0)
            return Counts.of(records.values(groups[slot])[np.tile(is_counted, len(groups[slot]))], unseen)

        return cls(dict(zip(map(str, groups), in_parallel(count, groups), strict=True)))

    @property
    def established(self) -> int:
        """The rarity up to which a name is held by too many records to be only a misspelling."""
        return int(self.by_slot["given-name"].rarity(_ESTABLISHED_NAME))

    def apply(self, records: Records) -> None:
        """Put right the names that were entered the wrong way round, and note every value's rarity."""
        records.swap(np.flatnonzero(self._look_swapped(records)), GIVEN, SURNAME)

        def rate(slot: int) -> Array:
            return self.by_slot[str(records.layout.slots[slot])].rarities(records.values([slot]))

        slots = records.layout.of_kind(*_COMPARED_KINDS)
        for slot, rarities in zip(slots, in_parallel(rate, slots), strict=True):
            records.cells.rarity[:, slot] = rarities

    def _look_swapped(self, records: Records) -> Array:
        def odds_of_being_given(slot: int) -> Array:
            names = records.values([slot])
            return np.asarray(
                self.by_slot["given-name"].others_with(names) / self.by_slot["surname"].others_with(names)
            )

        first, last = in_parallel(odds_of_being_given, (GIVEN, SURNAME))
        return np.asarray(last > _SWAP_ODDS * first)


def _one_row_each(records: Records) -> Array:
    """Marks one of the rows that share a name and a first contact, lest a busy customer's values look common."""
    contacts = np.zeros(len(records), np.uint64)
    for slot in (BIRTHDATE, *records.layout.of_kind("email", "phone", "postal", "city")):
        contacts = np.where(contacts, contacts, records.values([slot]))
    keys = pl.Series(records.values([GIVEN]) + 3 * records.values([SURNAME]) + 5 * contacts)
    return (keys.is_first_distinct() | pl.Series(contacts == NO_VALUE)).to_numpy()


def _is_identifier(records: Records, slot: int) -> bool:
    """Whether an attribute is like a passport number, rather than like an occupation or a store's number."""
    sample = records.texts(np.flatnonzero(records.values([slot]))[:_SAMPLED_ATTRIBUTES], slot)
    return 2 * int(sample.str.contains(r"(\d.*){4}").sum()) > len(sample) and 4 * sample.n_unique() > len(sample)
