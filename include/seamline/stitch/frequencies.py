"""How common each value is. Two Smiths are weaker evidence than two Zuccarellis."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seamline.stitch.compiled import Array, in_parallel
from seamline.stitch.hashing import NO_VALUE, HashIndex
from seamline.stitch.layout import ADDRESS_KINDS, GIVEN, PERSONAL_KINDS, SURNAME, Slot
from seamline.stitch.levels import RARITIES, STEPS_PER_BIT
from seamline.stitch.records import Records

_COMPARED_KINDS = (*PERSONAL_KINDS, "email", "phone", *ADDRESS_KINDS, "attribute")
# In a small project every value looks common, so values are counted among this many further records.
_UNSEEN_RECORDS = {
    "given-name": 300, "middle-name": 300, "surname": 1000, "birthdate": 10_000, "email": 100_000,
    "phone": 100_000, "address": 10_000, "home": 100_000, "address2": 30, "postal": 100, "city": 30,
}
_MOST_UNSEEN_ATTRIBUTES = 100_000
_SWAP_ODDS = 30
_ESTABLISHED_NAME = 6


@dataclass(frozen=True)
class Counts:
    """The values of one kind that occur more than once."""

    values: Array
    counts: Array
    total: int

    @classmethod
    def of(cls, values: Array, unseen_records: int | None) -> Self:
        distinct, counts = np.unique(values[values != NO_VALUE], return_counts=True)
        if unseen_records is None:
            # The more of an attribute's values are distinct, the more there are that have not been seen.
            unseen_records = min(len(distinct) ** 4 // max(int(counts.sum()), 1) ** 2, _MOST_UNSEEN_ATTRIBUTES)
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
        groups = records.layout.groups(*_COMPARED_KINDS)

        def count(slot: Slot) -> Counts:
            unseen = None if slot.kind == "attribute" else _UNSEEN_RECORDS.get(slot.kind, 0)
            return Counts.of(records.values(groups[slot]), unseen)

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
