"""Which values a cleaned record has, and in what order. Every table of a project is cleaned to one layout."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from seamline.config.tags import ADDRESS_TAGS, TagParts, split_tag

Tags = Mapping[str, Sequence[str]]
"""A table's tags, by column."""

PERSONAL_KINDS = ("given-name", "middle-name", "surname", "generational-suffix", "gender", "birthdate")
GIVEN, MIDDLE, SURNAME, SUFFIX, GENDER, BIRTHDATE = range(len(PERSONAL_KINDS))
"""Every layout starts with these slots."""

ADDRESS_KINDS = ("address", "address2", "postal", "city", "state", "home")
STREET, UNIT, POSTAL, CITY, STATE, HOME = range(len(ADDRESS_KINDS))
"""Each address has these slots. `home` has no text: its value stands for the street within its postcode or city."""
ADDRESS_SLOTS = len(ADDRESS_KINDS)

_NAMED_KINDS = ("attribute", "fk", "sk", "bk")
_ATTRIBUTE_TAGS = ("company", "loyalty-id")


class Slot(NamedTuple):
    kind: str
    name: str = ""
    """Tells attributes, and keys of one kind, apart."""

    def __str__(self) -> str:
        return f"{self.kind}-{self.name}" if self.name else self.kind


class Sections(NamedTuple):
    """Where the repeated parts of a layout start, for kernels."""

    emails: int
    phones: int
    addresses: int
    attributes: int
    keys: int


class TaggedColumns:
    """One table's columns, by what they mean."""

    def __init__(self, tags: Tags) -> None:
        self._tagged = [(column, split_tag(tag)) for column, own in tags.items() for tag in own]

    def of(self, *bases: str) -> list[str]:
        return [column for base in bases for column, tag in self._tagged if tag.base == base]

    def addresses(self) -> list[dict[str, str]]:
        """Each address's columns by tag. A label, as in `city-billing`, or a tag's repetition starts another."""
        seen: Counter[TagParts] = Counter()
        groups: dict[tuple[str, int], dict[str, str]] = {}
        for column, tag in self._tagged:
            if tag.base in ADDRESS_TAGS:
                groups.setdefault((tag.label, seen[tag]), {})[tag.base] = column
                seen[tag] += 1
        return list(groups.values())

    def named(self) -> dict[Slot, list[str]]:
        """The columns of attributes and keys. An attribute is known by its column's name."""
        columns: dict[Slot, list[str]] = {}
        for column, tag in self._tagged:
            if tag.base in _ATTRIBUTE_TAGS:
                columns.setdefault(Slot("attribute", tag.base), []).append(column)
            elif tag.base in _NAMED_KINDS:
                columns.setdefault(Slot(tag.base, tag.label or column.lower()), []).append(column)
        return columns


@dataclass(frozen=True)
class RecordLayout:
    slots: tuple[Slot, ...]

    @classmethod
    def fitting(cls, tables: Iterable[Tags]) -> Self:
        """The smallest layout with room for every table."""
        room: Counter[Slot] = Counter()
        for columns in map(TaggedColumns, tables):
            room |= Counter({Slot(kind): len(columns.of(kind)) for kind in ("email", "phone")})
            room |= Counter({Slot("address"): len(columns.addresses())})
            for slot, names in columns.named().items():
                room |= Counter({slot: len(names) if slot.kind in ("fk", "bk") else 1})
        kinds = [*PERSONAL_KINDS, *["email"] * room[Slot("email")], *["phone"] * room[Slot("phone")]]
        kinds += ADDRESS_KINDS * room[Slot("address")]
        named = [slot for kind in _NAMED_KINDS for slot in sorted(room.elements()) if slot.kind == kind]
        return cls((*map(Slot, kinds), *named))

    def of_kind(self, *kinds: str) -> list[int]:
        return [index for index, slot in enumerate(self.slots) if slot.kind in kinds]

    def groups(self, *kinds: str) -> dict[Slot, list[int]]:
        """The positions of each distinct slot: a record's emails, say, are one group. By default, of every kind."""
        groups: dict[Slot, list[int]] = {}
        for index in self.of_kind(*kinds) if kinds else range(len(self.slots)):
            groups.setdefault(self.slots[index], []).append(index)
        return groups

    @property
    def sections(self) -> Sections:
        starts = [len(PERSONAL_KINDS)]
        for kinds in (("email",), ("phone",), ADDRESS_KINDS, ("attribute",)):
            starts.append(starts[-1] + len(self.of_kind(*kinds)))
        return Sections(*starts)
