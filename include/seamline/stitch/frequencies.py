"""How common each value is. Two Smiths are weaker evidence than two Zuccarellis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from seamline.stitch.compiled import Array, in_parallel
from seamline.stitch.hashing import NO_VALUE, HashIndex, repeated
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
        total = int(np.count_nonzero(values)) + unseen_records
        return cls(*repeated(values, 1), total)

    def others_with(self) -> Callable[[Array], Array]:
        """Looks up how many other records have each value."""
        return HashIndex(self.values).mapping((self.counts - 1).astype(np.float32), 0.5)

    def rarities(self) -> Callable[[Array], Array]:
        return HashIndex(self.values).mapping(self.rarity(self.counts - 1), int(self.rarity(0.5)))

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
            return Counts.of(records.values(groups[slot]) * np.tile(is_counted, len(groups[slot])), unseen)

        return cls(dict(zip(map(str, groups), in_parallel(count, groups), strict=True)))

    @property
    def established(self) -> int:
        """The rarity up to which a name is held by too many records to be only a misspelling."""
        return int(self.by_slot["given-name"].rarity(_ESTABLISHED_NAME))

    def apply(self, records: Records) -> None:
        """Put right the names that were entered the wrong way round, and note every value's rarity."""
        as_given, as_surname = (self.by_slot[kind].others_with() for kind in ("given-name", "surname"))
        rarities = {slot: counts.rarities() for slot, counts in self.by_slot.items()}

        def apply_to(some: Records) -> None:
            first, last = (as_given(names) / as_surname(names) for names in map(some.values, ([GIVEN], [SURNAME])))
            some.swap(np.flatnonzero(last > _SWAP_ODDS * first), GIVEN, SURNAME)
            for slot in some.layout.of_kind(*_COMPARED_KINDS):
                some.cells.rarity[:, slot] = rarities[str(some.layout.slots[slot])](some.values([slot]))

        in_parallel(apply_to, records.batches())


def _one_row_each(records: Records) -> Array:
    """Marks one of the rows that share a name and a first contact, lest a busy customer's values look common."""

    def keys_of(some: Records) -> Array:
        contacts = some.first_filled([BIRTHDATE, *some.layout.of_kind("email", "phone", "postal", "city")])
        return np.asarray((some.values([GIVEN]) + 3 * some.values([SURNAME]) + 5 * contacts) * (contacts != NO_VALUE))

    keys = np.concatenate(in_parallel(keys_of, records.batches()))
    return np.asarray(HashIndex(keys).firsts() | (keys == NO_VALUE))


def _is_identifier(records: Records, slot: int) -> bool:
    """Whether an attribute is like a passport number, rather than like an occupation or a store's number."""
    sample = records.texts(np.flatnonzero(records.values([slot]))[:_SAMPLED_ATTRIBUTES], slot)
    return 2 * int(sample.str.contains(r"(\d.*){4}").sum()) > len(sample) and 4 * sample.n_unique() > len(sample)
