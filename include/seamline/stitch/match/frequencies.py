"""How common each value is. Two Smiths are weaker evidence than two Zuccarellis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array, in_parallel
from seamline.kernels.hashing import NO_VALUE, HashIndex, Lookup, repeated
from seamline.stitch.fields import BIRTHDATE, FIELDS, GIVEN, RARITIES, STEPS_PER_BIT, SURNAME, VALUES
from seamline.stitch.normalise.cleaners import Slot
from seamline.stitch.records import RecordLayout, Records

COUNTS_SCHEMA = pl.Schema({"kind": pl.Int16, "value": pl.UInt64, "count": pl.UInt32})
"""A `kind` is a position among the `compared` groups."""

_COMPARED_KINDS = [value.kind for spec in FIELDS.values() for value in spec.values]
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

    def others_with(self) -> Lookup:
        """Looks up how many other records have each value."""
        return HashIndex(self.values).mapping((self.counts - 1).astype(np.float32), 0.5)

    def rarities(self) -> Lookup:
        return HashIndex(self.values).mapping(self.rarity(self.counts - 1), int(self.rarity(0.5)))

    def rarity(self, others: Array | float) -> Array:
        bits = np.log2(max(self.total, 1) / others)
        return np.asarray(np.clip(np.rint(bits * STEPS_PER_BIT), 0, RARITIES - 1), np.uint8)


@dataclass(frozen=True)
class Frequencies:
    by_slot: dict[str, Counts]

    @classmethod
    def count(cls, records: Records) -> Self:
        groups, is_counted = compared(records.layout), one_row_each(customer_keys(records))

        def count(slot: Slot) -> Counts:
            unseen = unseen_records(slot, sample_of(records, groups[slot][0]))
            return Counts.of(records.values(groups[slot]) * np.tile(is_counted, len(groups[slot])), unseen)

        return cls(dict(zip(map(str, groups), in_parallel(count, groups), strict=True)))

    @classmethod
    def of(cls, totals: Mapping[str, int], counts: pl.DataFrame | None = None) -> Self:
        """The frequencies that `totals` and `to_frame` stored. Only the counts of values in use are needed."""
        counts = COUNTS_SCHEMA.to_frame() if counts is None else counts
        by_slot = {}
        for kind, (slot, total) in enumerate(totals.items()):
            own = counts.filter(kind=kind)
            by_slot[slot] = Counts(own["value"].to_numpy(), own["count"].to_numpy(), total)
        return cls(by_slot)

    @property
    def totals(self) -> dict[str, int]:
        return {slot: counts.total for slot, counts in self.by_slot.items()}

    def to_frame(self) -> pl.DataFrame:
        frames = (pl.DataFrame({"value": each.values, "count": each.counts}) for each in self.by_slot.values())
        return pl.concat(own.select(pl.lit(kind, pl.Int16).alias("kind"), pl.all()) for kind, own in enumerate(frames))

    def held_by(self, records: Records) -> Self:
        """These frequencies, without the counts of values that none of the records holds."""

        def held(counts: Counts, slots: list[int]) -> Counts:
            is_held = HashIndex(records.values(slots + alternatives(slots))).contains(counts.values)
            return Counts(counts.values[is_held], counts.counts[is_held], counts.total)

        groups = compared(records.layout)
        return type(self)({str(slot): held(self.by_slot[str(slot)], slots) for slot, slots in groups.items()})

    @property
    def established(self) -> int:
        """The rarity up to which a name is held by too many records to be only a misspelling."""
        return int(self.by_slot["given-name"].rarity(_ESTABLISHED_NAME))

    def apply(self, records: Records) -> None:
        """Put right the names that were entered the wrong way round, and note every value's rarity."""
        self.applier()(records)

    def applier(self) -> Callable[[Records], None]:
        """A function that does what `apply` does, with its look-up tables made once."""
        as_given, as_surname = (self.by_slot[kind].others_with() for kind in ("given-name", "surname"))
        rarities = dict(zip(self.by_slot, in_parallel(Counts.rarities, self.by_slot.values()), strict=True))

        def apply_to(some: Records) -> None:
            first, last = (as_given(names) / as_surname(names) for names in map(some.values, ([GIVEN], [SURNAME])))
            some.swap(np.flatnonzero(last > _SWAP_ODDS * first), GIVEN, SURNAME)
            for slot in some.layout.of_kind(*_COMPARED_KINDS):
                some.cells.rarity[:, slot] = rarities[str(some.layout.slots[slot])](some.values([slot]))

        def apply(records: Records) -> None:
            in_parallel(apply_to, records.batches())

        return apply


def compared(layout: RecordLayout) -> dict[Slot, list[int]]:
    """The groups of slots whose values are counted."""
    return layout.groups(*_COMPARED_KINDS)


def alternatives(slots: list[int]) -> list[int]:
    """Other slots whose values are looked up as this group's, since names may be the wrong way round."""
    return {GIVEN: [SURNAME], SURNAME: [GIVEN]}.get(slots[0], [])


def customer_keys(records: Records) -> Array:
    """A key for each row, equal for those that share a name and a first contact, or NO_VALUE with no contact."""

    def keys_of(some: Records) -> Array:
        contacts = some.first_filled([BIRTHDATE, *some.layout.of_kind("email", "phone", "postal", "city")])
        return np.asarray((some.values([GIVEN]) + 3 * some.values([SURNAME]) + 5 * contacts) * (contacts != NO_VALUE))

    return np.concatenate(in_parallel(keys_of, records.batches()))


def one_row_each(keys: Array) -> Array:
    """Marks the first row with each of the `customer_keys`, lest a busy customer's values look common."""
    has_none = keys == NO_VALUE
    # In an index, NO_VALUE would share the place of some other key.
    return np.asarray(HashIndex(keys | has_none).firsts() | has_none)


def sample_of(records: Records, slot: int) -> list[str]:
    """An attribute's first values."""
    if records.layout.slots[slot].kind != "attribute":
        return []
    return records.texts(np.flatnonzero(records.values([slot]))[:_SAMPLED_ATTRIBUTES], slot).to_list()


def unseen_records(slot: Slot, first_values: list[str]) -> int:
    """How many further records to count values among: many, for an attribute that looks like a passport number."""
    sample = pl.Series(first_values[:_SAMPLED_ATTRIBUTES], dtype=pl.String)
    are_numbers = 2 * int(sample.str.contains(r"(\d.*){4}").sum()) > len(sample)
    is_identifier = are_numbers and 4 * sample.n_unique() > len(sample)
    return _UNSEEN_IDENTIFIERS if is_identifier else VALUES[slot.kind].unseen
