"""How common each value is. Two Smiths are weaker evidence than two Zuccarellis.

A value is counted once for each of its owners, so that a busy customer's values do not look common.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array, in_parallel, kernel
from seamline.kernels.hashing import NO_VALUE, HashIndex, Lookup, combine
from seamline.stitch.fields import (
    BIRTHDATE,
    FIELDS,
    GIVEN,
    MIDDLE,
    RARITIES,
    SOURCE,
    STEPS_PER_BIT,
    SURNAME,
    Field,
)
from seamline.stitch.records import CITY, HOME, MARKED, POSTAL, RecordLayout, Records, Sections, content_of

COUNTS_SCHEMA = pl.Schema({"kind": pl.Int16, "value": pl.UInt64, "count": pl.UInt32})
"""A `kind` is a position among the `counted_kinds`."""

_UNRATED = (Field.GENERATION, Field.GENDER, Field.UPDATED, Field.SOURCE)
_RATED = {value.kind: value for field, spec in FIELDS.items() if field not in _UNRATED for value in spec.values}
_OWNER_BITS = np.uint64((1 << 24) - 1)
"""An entry is a value's hash with these bits replaced by its owner's, so that one sort counts the distinct owners."""
_VARIANT, _BY_CONTACT, _BY_HOME, _IN_AREA, _CUSTOMER = range(5)
_NAME_USES = ("names by record", "names by contact", "names by home", "surnames by area")
"""Further counts, of how names are used. The owner of each is in that column of `Holdings.owners`."""
_MANY = 5
"""Those counts are kept from this size on."""
_SOURCE_PREFIX = "source "
_UNSEEN_IDENTIFIERS = 100_000
_SAMPLED_ATTRIBUTES = 1000
_SWAP_ODDS = 10
_ESTABLISHED_NAME = 3
_FEWEST_IN_A_ROLE = 5
_WHOLE_NAMES = 0.7
_MOST_OF = 0.55
_HOMES_OF_A_FAMILY = 3


@dataclass(frozen=True)
class Counts:
    """The values of one kind that have several owners."""

    values: Array
    counts: Array
    total: int

    @classmethod
    def of(cls, kind: str, entries: Array) -> Self:
        """Count the entries, which are sorted in place."""
        entries.sort()
        counts = np.empty(len(entries) // 2, np.uint32)
        kept, total = _count_owners(entries, _MANY if kind in _NAME_USES else 2, counts)
        return cls(entries[:kept].copy(), counts[:kept].copy(), total)

    def lookup(self, measure: Callable[[Array], Array], unseen: float) -> Lookup:
        """Looks up a measure of each value's count, given how many others hold a value that was not counted."""
        others = (self.counts - 1).astype(np.float32)
        find = HashIndex(self.values).mapping(measure(others), measure(np.float32([unseen]))[0])  # type: ignore[arg-type]
        return lambda values: find(value_of(values))

    def rarity(self, others: Array | float) -> Array:
        bits = np.log2(max(self.total, 1) / others)
        return np.asarray(np.clip(np.rint(bits * STEPS_PER_BIT), 0, RARITIES - 1), np.uint8)


@kernel
def _count_owners(entries: Array, fewest: int, counts: Array) -> tuple[int, int]:
    """Move the values with enough owners to the front, and return how many there are and how many distinct entries."""
    kept = total = owners = 0
    for place in range(len(entries)):
        entry, following = entries[place], entries[place + 1] if place + 1 < len(entries) else NO_VALUE
        owners += entry != following and entry > _OWNER_BITS
        if entry ^ following > _OWNER_BITS:
            if owners >= fewest:
                entries[kept], counts[kept] = entry & ~_OWNER_BITS, owners
                kept += 1
            total, owners = total + owners, 0
    return kept, total


def value_of(entries: Array) -> Array:
    return np.asarray(entries & ~_OWNER_BITS)


def counted_kinds(layout: RecordLayout) -> list[str]:
    return [*map(str, layout.groups(*_RATED)), *_NAME_USES]


class Holdings:
    """Some records' values of each of the `counted_kinds`, and their owners."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._slots = {str(slot): slots for slot, slots in records.layout.groups(*_RATED).items()}

    @cached_property
    def owners(self) -> Array:
        owners = np.empty((_CUSTOMER + 1, len(self._records)), np.uint32)
        _owners(self._records.cells.values, self._records.layout.sections, owners)
        return owners

    def values(self, kind: str) -> Array:
        if kind in self._slots:
            return self._records.values(self._slots[kind])
        records, surname = self._records, self._records.values([SURNAME])
        if _NAME_USES.index(kind) != _IN_AREA:
            return np.asarray(surname + records.values([GIVEN]))
        area = records.first_filled([slot + part for slot in _first_address(records) for part in (POSTAL, CITY)])
        return np.asarray((surname + area) * (np.minimum(surname, area) != NO_VALUE))

    def looked_up(self, kind: str) -> Array:
        """The values whose counts these records need. Names may be the wrong way round."""
        names = ("given-name", "surname")
        return value_of(np.concatenate([self.values(each) for each in (names if kind in names else [kind])]))

    def entries(self, kind: str) -> Array:
        values = value_of(self.values(kind)).reshape(-1, len(self._records) or 1)
        owners = self.owners[_NAME_USES.index(kind) if kind in _NAME_USES else _CUSTOMER]
        return np.asarray(((values | owners) * (owners != 0)).ravel())

    def unseen(self, kind: str) -> int:
        """How many further records to count values among: many, for an attribute that looks like a passport number."""
        if kind not in self._slots:
            return 0
        records, slot = self._records, self._slots[kind][0]
        if records.layout.slots[slot].kind != "attribute":
            return _RATED[kind].unseen
        sample = records.texts(np.flatnonzero(records.values([slot]))[:_SAMPLED_ATTRIBUTES], slot)
        are_numbers = 2 * int(sample.str.contains(r"(\d.*){4}").sum()) > len(sample)
        return (
            _UNSEEN_IDENTIFIERS if are_numbers and 4 * sample.n_unique() > len(sample) else _RATED["attribute"].unseen
        )


def _first_address(records: Records) -> list[int]:
    return records.layout.of_kind("address")[:1]


@kernel
def _owners(values: Array, sections: Sections, owners: Array) -> None:
    for row in range(len(values)):
        own, contact, home, area = values[row], NO_VALUE, NO_VALUE, NO_VALUE
        for slot in range(sections.emails, sections.addresses):
            contact = contact or own[slot]
        if sections.attributes > sections.addresses:
            home, area = (
                own[sections.addresses + HOME],
                own[sections.addresses + POSTAL] or own[sections.addresses + CITY],
            )
        variant, detail = content_of(own, sections), own[BIRTHDATE] or contact or area
        customer = combine(own[GIVEN] + np.uint64(3) * own[SURNAME], detail) if detail else variant
        sale = NO_VALUE if own[BIRTHDATE] or sections.keys > sections.attributes else area
        for column, owner in enumerate((variant, contact or home or sale, home or contact or sale, home, customer)):
            owners[column, row] = (owner & _OWNER_BITS) or owner != NO_VALUE


@dataclass(frozen=True)
class Frequencies:
    by_kind: dict[str, Counts]
    sources: dict[int, int]
    """How many records each source has, by the hash in their cells."""

    @classmethod
    def count(cls, records: Records) -> Self:
        records.use_names_in_emails()
        kinds, batches = counted_kinds(records.layout), list(map(Holdings, records.batches()))
        in_parallel(lambda some: some.owners, batches)

        def count(kind: str) -> Counts:
            counts = Counts.of(kind, np.concatenate([some.entries(kind) for some in batches]))
            return replace(counts, total=counts.total + Holdings(records).unseen(kind))

        return cls(dict(zip(kinds, in_parallel(count, kinds), strict=True)), source_sizes(records))

    @classmethod
    def of(cls, totals: Mapping[str, int], counts: pl.DataFrame | None = None) -> Self:
        """The frequencies that `totals` and `to_frame` stored. Only the counts of values in use are needed."""
        counts = COUNTS_SCHEMA.to_frame() if counts is None else counts
        by_kind, sources = {}, {}
        for position, (kind, total) in enumerate(totals.items()):
            if kind.startswith(_SOURCE_PREFIX):
                sources[int(kind.removeprefix(_SOURCE_PREFIX))] = total
            else:
                own = counts.filter(kind=position)
                by_kind[kind] = Counts(own["value"].to_numpy(), own["count"].to_numpy(), total)
        return cls(by_kind, sources)

    @property
    def totals(self) -> dict[str, int]:
        sources = {f"{_SOURCE_PREFIX}{source}": size for source, size in self.sources.items()}
        return {kind: counts.total for kind, counts in self.by_kind.items()} | sources

    def to_frame(self) -> pl.DataFrame:
        frames = (pl.DataFrame({"value": each.values, "count": each.counts}) for each in self.by_kind.values())
        return pl.concat(own.select(pl.lit(kind, pl.Int16).alias("kind"), pl.all()) for kind, own in enumerate(frames))

    def held_by(self, records: Records) -> Self:
        """These frequencies, without the counts of values that none of the records holds. Ask before `apply`."""
        records.use_names_in_emails()

        def held(kind: str, counts: Counts) -> Counts:
            is_held = HashIndex(Holdings(records).looked_up(kind)).contains(counts.values)
            return Counts(counts.values[is_held], counts.counts[is_held], counts.total)

        return replace(self, by_kind={kind: held(kind, counts) for kind, counts in self.by_kind.items()})

    @property
    def established(self) -> int:
        """The rarity up to which a name is held by too many records to be only a misspelling."""
        return int(self.by_kind["given-name"].rarity(_ESTABLISHED_NAME))

    @property
    def _has_whole_names(self) -> bool:
        """Whether most names have both a given name and a surname."""
        totals = [self.by_kind[kind].total - _RATED[kind].unseen for kind in ("given-name", "surname")]
        return min(totals) > _WHOLE_NAMES * max(totals)

    def apply(self, records: Records) -> None:
        """Note every value's rarity, put right the names that are the wrong way round, and drop those of roles."""
        self.applier()(records)

    def applier(self) -> Callable[[Records], None]:
        """A function that does what `apply` does, with its look-up tables made once."""
        counted = self.by_kind
        others = {kind: counted[kind].lookup(np.positive, 0.5) for kind in ("given-name", "surname", *_NAME_USES)}
        rated = [kind for kind in counted if kind not in _NAME_USES]
        lookups = in_parallel(lambda kind: counted[kind].lookup(counted[kind].rarity, 0.5), rated)
        rarities = dict(zip(rated, lookups, strict=True))

        def apply_to(some: Records) -> None:
            some.use_names_in_emails()
            holdings, names = Holdings(some), (some.values([GIVEN]), some.values([SURNAME]))
            uses = [others[kind](holdings.values(kind)) + 1 for kind in _NAME_USES]
            as_given, as_surname = (np.stack(list(map(others[kind], names))) for kind in ("given-name", "surname"))
            first, last = as_given / as_surname
            some.swap(np.flatnonzero(last > _SWAP_ODDS * first), GIVEN, SURNAME)
            for slot in some.layout.of_kind(*_RATED):
                some.cells.rarity[:, slot] |= rarities[str(some.layout.slots[slot])](some.values([slot]))
            _discount_communities(some, uses[_IN_AREA], counted["surname"].total, self.established)
            _drop_roles(some, uses, (as_given + as_surname) / (1 + np.equal(*names)), self._has_whole_names)

        def apply(records: Records) -> None:
            in_parallel(apply_to, records.batches())

        return apply


def needed_by(records: Records) -> pl.Expr:
    """Selects the stored counts that `Frequencies.apply` needs for these records."""
    records.use_names_in_emails()
    values = np.concatenate(list(map(Holdings(records).looked_up, counted_kinds(records.layout))))
    return pl.col("value").is_in(pl.Series(values).unique().implode())


def source_sizes(records: Records) -> dict[int, int]:
    return dict(pl.Series(records.values([SOURCE])).value_counts().rows())


def _discount_communities(records: Records, homes: Array, total: int, established: int) -> None:
    """Where far more homes of an area have a surname than chance would give, such names are common there.

    A given name that is not `established` stays rare, since it may be a misspelling.
    """
    rows, rarity = np.flatnonzero(homes >= _MANY), records.cells.rarity
    for address in _first_address(records):
        area = np.where(records.cells.values[rows, address + POSTAL], address + POSTAL, address + CITY)
        expected = total * np.exp2((rarity[rows, area].astype(int) + rarity[rows, SURNAME] % MARKED) / -STEPS_PER_BIT)
        excess = np.log2((homes[rows] - _HOMES_OF_A_FAMILY) / expected).clip(0) * STEPS_PER_BIT
        for slot, rarest in ((GIVEN, established), (SURNAME, RARITIES)):
            own = rarity[rows, slot] % MARKED
            discount = np.minimum(excess, (own - STEPS_PER_BIT * 2.0).clip(0)) * (own <= rarest)
            rarity[rows, slot] -= discount.astype(np.uint8)


def _drop_roles(records: Records, uses: list[Array], words: Array, has_whole_names: bool) -> None:
    """Discount names such as Accounts Payable: many use them, each with contacts of their own, and hardly anyone else
    has their words. If one word is an ordinary name, as in John Doe, it can still tell two people apart.

    A name of one word, such as Barverkauf, is a role if others have whole names and that word is in none of those.
    """
    users = np.minimum(uses[_BY_CONTACT], uses[_BY_HOME])
    rows = np.flatnonzero((users >= _FEWEST_IN_A_ROLE) & (users >= _MOST_OF * uses[_VARIANT]))
    own_words = np.count_nonzero(users[rows] >= _MOST_OF * words[:, rows], axis=0)
    is_one_word = (records.cells.values[rows][:, [GIVEN, SURNAME]] == NO_VALUE).any(axis=1)
    own_words[is_one_word] = 2 * (has_whole_names & (users[rows] >= words[:, rows].max(axis=0)))[is_one_word]
    for slot in (GIVEN, MIDDLE, SURNAME):
        records.cells.rarity[rows[own_words > 0], slot] &= MARKED
        records.blank(rows[own_words == 2], slot)
