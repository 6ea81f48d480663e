"""Which values a cleaned record has, and in what order. Every table of a project is cleaned to one layout."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import polars as pl

from seamline.config.tags import KEY_TAGS
from seamline.identifiers.text import SEPARATOR, blanks
from seamline.stitch.fields import ALL_SPECS, FIELDS, VALUES, Field
from seamline.stitch.normalise.cleaners import SPELLING, Slot, TaggedColumns, TaggedRows, Tags

PERSONAL_KINDS = tuple(spec.values[0].kind for field, spec in FIELDS.items() if field < Field.EMAIL)
"""Every layout starts with these slots, each at the position of its field."""
GIVEN, MIDDLE, SURNAME = Field.GIVEN_NAME.value, Field.MIDDLE_NAME.value, Field.SURNAME.value
SUFFIX, GENDER, BIRTHDATE = Field.GENERATION.value, Field.GENDER.value, Field.BIRTHDATE.value

ADDRESS_KINDS = ("address", "address2", "postal", "city", "state", "home")
STREET, UNIT, POSTAL, CITY, STATE, HOME = range(len(ADDRESS_KINDS))
"""Each address has these slots. `home` has no text: its value stands for the street within its postcode or city."""
ADDRESS_SLOTS = len(ADDRESS_KINDS)

_Content = TypeVar("_Content")


class Sections(NamedTuple):
    """Where the repeated parts of a layout start, for kernels."""

    emails: int
    phones: int
    addresses: int
    attributes: int
    keys: int
    spellings: int


@dataclass(frozen=True)
class RecordLayout:
    slots: tuple[Slot, ...]

    @classmethod
    def fitting(cls, tables: Iterable[Tags]) -> Self:
        """The smallest layout with room for every table."""
        room: Counter[Slot] = Counter()
        for tags in tables:
            room |= Counter({slot: len(each) for slot, each in _columns_by_slot(tags).items()})
        kinds = [*PERSONAL_KINDS, *["email"] * room[Slot("email")], *["phone"] * room[Slot("phone")]]
        kinds += ADDRESS_KINDS * room[Slot("address")]
        named = [slot for kind in ("attribute", *KEY_TAGS) for slot in sorted(room.elements()) if slot.kind == kind]
        # Spellings come last, so that a snapshot from before they were stored reads as having none.
        return cls((*map(Slot, kinds), *named, *(slot.spelling for slot in named if slot.is_key)))

    def of_kind(self, *kinds: str) -> list[int]:
        return [index for index, slot in enumerate(self.slots) if slot.kind in kinds]

    def groups(self, *kinds: str) -> dict[Slot, list[int]]:
        """The positions of each distinct slot: a record's emails, say, are one group. By default, of every kind."""
        groups: dict[Slot, list[int]] = {}
        for index in self.of_kind(*kinds) if kinds else range(len(self.slots)):
            groups.setdefault(self.slots[index], []).append(index)
        return groups

    @cached_property
    def spellings(self) -> dict[int, int]:
        """The position of each key's spelling, by the position of the key."""
        keys = [index for index, slot in enumerate(self.slots) if slot.is_key]
        return dict(zip(keys, self.of_kind(SPELLING), strict=True))

    @property
    def sections(self) -> Sections:
        starts = [len(PERSONAL_KINDS)]
        for kinds in (("email",), ("phone",), ADDRESS_KINDS, ("attribute",), KEY_TAGS):
            starts.append(starts[-1] + len(self.of_kind(*kinds)))
        return Sections(*starts)

    def pack(self, rows: pl.DataFrame, tags: Tags, country: str) -> pl.Series:
        """Clean each row, whose tagged columns are all text, into one text with its values in this order."""
        tagged = TaggedRows(rows.fill_null(""), TaggedColumns(tags), country)
        values: dict[Slot, list[pl.Series]] = defaultdict(list)
        for clean in dict.fromkeys(spec.clean for spec in ALL_SPECS):
            for slot, cleaned in clean(tagged):
                values[slot].append(cleaned)
        in_order = self._in_order(values, blanks(len(rows)))
        frame = pl.DataFrame({str(position): column for position, column in enumerate(in_order)})
        return frame.select(pl.concat_str(pl.all(), separator=SEPARATOR)).to_series()

    def source_columns(self, tags: Tags) -> list[list[str]]:
        """For each slot, the table's columns that fill it."""
        return self._in_order(_columns_by_slot(tags), [])

    def _in_order(self, by_slot: Mapping[Slot, Sequence[_Content]], missing: _Content) -> list[_Content]:
        remaining = {slot: iter(by_slot.get(slot, ())) for slot in self.slots}
        return [next(remaining[slot], missing) for slot in self.slots]


def _columns_by_slot(tags: Tags) -> dict[Slot, list[list[str]]]:
    """For each slot, the columns that fill each repetition of it."""
    columns = TaggedColumns(tags)
    found = {Slot(kind): [columns.of(kind, *VALUES[kind].other_tags)] for kind in PERSONAL_KINDS}
    for kind in ("email", "phone"):
        found[Slot(kind)] = [[column] for column in columns.of(kind)]
    for kind in ADDRESS_KINDS:
        found[Slot(kind)] = [[address[kind]] if kind in address else [] for address in columns.addresses()]
    for slot, names in columns.named().items():
        found[slot] = [[column] for column in (names if slot.kind in ("fk", "bk") else names[:1])]
    return found
