"""Cleaned records: which values they have and in what order, and their index.

Every table of a project is cleaned to one layout. With the index, a kernel reaches any value, or its hash, in one step.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from seamline.config.tags import KEY_TAGS
from seamline.errors import DataError
from seamline.identifiers.text import FROM_EMAIL, PLACEHOLDER, SEPARATOR, blanks, or_else
from seamline.kernels.compiled import CACHE_LINE, Array, helper, in_parallel, inlined, kernel, prefetch, slices
from seamline.kernels.hashing import NO_VALUE, combine, hash_bytes, hash_texts, hash_until
from seamline.kernels.texts import Texts
from seamline.stitch.fields import ALL_SPECS, FIELDS, GIVEN, RARITIES, SURNAME, VALUES, YEAR, Field
from seamline.stitch.normalise.cleaners import SPELLING, Slot, TaggedColumns, TaggedRows, Tags

PERSONAL_KINDS = tuple(spec.values[0].kind for field, spec in FIELDS.items() if field < Field.EMAIL)
"""Every layout starts with these slots, each at the position of its field."""
ADDRESS_KINDS = ("address", "address2", "postal", "city", "state", "home")
STREET, UNIT, POSTAL, CITY, STATE, HOME = range(len(ADDRESS_KINDS))
"""Each address has these slots. `home` has no text: its value stands for the street within its postcode or city."""
ADDRESS_SLOTS = len(ADDRESS_KINDS)
_Content = TypeVar("_Content")
_SEPARATOR = ord(SEPARATOR)
_PLACEHOLDER = ord(PLACEHOLDER)
_FROM_EMAIL = ord(FROM_EMAIL)
MARKED = RARITIES
"""Added to a cell's rarity if its name is only spelt by an email, or if several families share its contact."""
_LONGEST_RECORD = np.iinfo(np.uint16).max
BATCH_ROWS = 32_768
"""Few enough rows to stay in the processor's cache while one slot after another is read."""
_LOOK_AHEAD = 4
_ODD = np.uint64(0x100000001B3)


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

    def pack(self, rows: pl.DataFrame, tags: Tags, country: str, sources: pl.Series | None = None) -> pl.Series:
        """Clean each row, whose tagged columns are all text, into one text with its values in this order."""
        tagged = TaggedRows(rows.fill_null(""), TaggedColumns(tags), country, sources)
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


class Cells(NamedTuple):
    """The arrays that kernels read, by row and slot."""

    values: Array
    """A value's hash; NO_VALUE if it is missing or junk. The slot of a key's spelling has the folded key's hash."""
    rarity: Array
    """How surprising it is that another record has the value, in quarters of a bit, and maybe MARKED."""
    spans: Array
    """Where a value starts and ends within its record's text."""
    offsets: Array
    data: Array


@inlined
def text_of(cells: Cells, row: int, slot: int) -> Array:
    start = cells.offsets[row]
    return cells.data[start + cells.spans[row, slot, 0] : start + cells.spans[row, slot, 1]]


@helper
def content_of(values: Array, sections: Sections) -> np.uint64:
    """A hash of a record's source and compared values, which does not depend on its keys or its date."""
    content = NO_VALUE
    for slot in range(sections.keys):
        content = content * _ODD + (NO_VALUE if slot == YEAR else values[slot])
    return combine(content, _ODD)


@helper
def look_ahead(cells: Cells, rows: Array, position: int) -> None:
    """Fetch the records that come after this one in `rows`. Waiting for memory would take longer than comparing."""
    row, sooner = rows[min(position + 2 * _LOOK_AHEAD, len(rows) - 1)], rows[min(position + _LOOK_AHEAD, len(rows) - 1)]
    _fetch(cells.values, row * cells.values.strides[0], cells.values.strides[0])
    _fetch(cells.spans, row * cells.spans.strides[0], cells.spans.strides[0])
    prefetch(cells.rarity, row * cells.rarity.strides[0])
    prefetch(cells.offsets, row * cells.offsets.strides[0])
    _fetch(cells.data, cells.offsets[sooner], 2 * CACHE_LINE)


@inlined
def _fetch(array: Array, start: int, length: int) -> None:
    # The same number of steps wherever the bytes start, which the processor can predict.
    for line in range((length + CACHE_LINE - 1) // CACHE_LINE):
        prefetch(array, start + line * CACHE_LINE)
    prefetch(array, start + length - 1)


@dataclass(frozen=True)
class Records:
    """Cleaned records, unpacked. Stages break ties by row, so the rows' order must depend on their keys alone."""

    layout: RecordLayout
    cells: Cells
    placeholders: Array
    """The positions, counting row by row, of the cells that hold a placeholder. `take` leaves them out."""

    @classmethod
    def index(cls, packed: Texts, layout: RecordLayout) -> Self:
        if np.diff(packed.offsets).max(initial=0) > _LONGEST_RECORD:
            raise DataError("a record's tagged values are over 65,535 bytes long", "Check the columns tagged as keys.")
        shape = len(packed.offsets) - 1, len(layout.slots)
        cells = Cells(np.empty(shape, np.uint64), np.zeros(shape, np.uint8), np.empty((*shape, 2), np.uint16), *packed)
        addresses, keys = np.array(layout.of_kind("address"), np.int64), np.array(list(layout.spellings), np.int64)

        def fill(rows: slice) -> Array:
            is_placeholder = np.zeros((rows.stop - rows.start, shape[1]), np.bool_)
            _index(cells, addresses, keys, rows.start, rows.stop, is_placeholder)
            return np.asarray(np.flatnonzero(is_placeholder) + rows.start * shape[1])

        return cls(layout, cells, np.concatenate(in_parallel(fill, slices(shape[0], BATCH_ROWS))))

    def __len__(self) -> int:
        return len(self.cells.values)

    def take(self, rows: Array | slice) -> Self:
        """Some of the rows. They share this one's text and, if a slice, its cells."""
        values, rarity, spans, offsets, data = self.cells
        offsets = offsets[rows]
        offsets.flags.writeable = False
        cells = Cells(values[rows], rarity[rows], spans[rows], offsets, data)
        return type(self)(self.layout, cells, self.placeholders[:0])

    def batches(self) -> list[Self]:
        return [self.take(rows) for rows in slices(len(self), BATCH_ROWS)]

    def first_filled(self, slots: list[int], rows: Array | None = None) -> Array:
        """Each row's hash in the first of these slots that has one: of every row, or only of these."""
        rows = np.arange(len(self)) if rows is None else rows
        found = np.zeros(len(rows), np.uint64)
        for slot in slots:
            empty = np.flatnonzero(found == NO_VALUE)
            found[empty] = self.cells.values[:, slot][rows[empty]]
        return found

    def contents(self) -> Array:
        """Each record's `content_of`."""
        contents = np.empty(len(self), np.uint64)
        _contents(self.cells.values, self.layout.sections, contents)
        return contents

    def values(self, slots: list[int]) -> Array:
        """The hashes in these slots, one slot after the other."""
        found = np.empty((len(slots), len(self)), np.uint64)
        for position, slot in enumerate(slots):
            found[position] = self.cells.values[:, slot]
        return found.ravel()

    def texts(self, rows: Array, slot: int) -> pl.Series:
        """The cleaned text of one slot, junk or not."""
        spans = self.cells.spans[rows, slot]
        offsets = np.concatenate([[0], np.cumsum(spans[:, 1] - spans[:, 0], dtype=np.int64)])
        texts = Texts(offsets, np.empty(offsets[-1], np.uint8))
        _gather(self.cells.data, self.cells.offsets[rows] + spans[:, 0], *texts)
        return texts.to_series()

    def spellings(self, rows: Array, slot: int) -> pl.Series:
        """The keys in one slot, each in its own case."""
        return or_else(self.texts(rows, self.layout.spellings[slot]), self.texts(rows, slot))

    def match_exactly(self, rows: Array, slot: int) -> None:
        """Make these keys equal only to others of the same spelling that are matched exactly."""
        self.cells.values[rows, slot] = hash_texts(SEPARATOR + self.spellings(rows, slot))

    def is_matched_exactly(self, slot: int) -> Array:
        own, folded = self.cells.values[:, slot], self.cells.values[:, self.layout.spellings[slot]]
        return np.asarray((own != folded) & (own != NO_VALUE))

    def use_names_in_emails(self) -> None:
        """Give nameless records the name that their email spells, unless it is junk or shared. Junk is judged first."""
        if emails := self.layout.of_kind("email"):
            _use_names_in_emails(self.cells, emails[0])

    def mark(self, rows: Array, slot: int) -> None:
        self.cells.rarity[rows, slot] |= MARKED

    def blank(self, rows: Array, slot: int) -> None:
        self.cells.values[rows, slot] = NO_VALUE
        if self.layout.slots[slot].kind == "address":
            self.cells.values[rows, slot + HOME] = NO_VALUE

    def swap(self, rows: Array, first: int, second: int) -> None:
        for array in (self.cells.values, self.cells.spans):
            array[rows, first], array[rows, second] = array[rows, second], array[rows, first]


@kernel
def _index(cells: Cells, addresses: Array, keys: Array, first_row: int, end_row: int, placeholders: Array) -> None:
    for row in range(first_row, end_row):
        text, values = cells.data[cells.offsets[row] : cells.offsets[row + 1]], cells.values[row]
        start = 0
        for slot in range(len(values)):
            if start < len(text) and text[start] == _PLACEHOLDER:
                placeholders[row - first_row, slot] = True
                start += 1
            is_spelt = slot <= SURNAME and start < len(text) and text[start] == _FROM_EMAIL
            start += is_spelt
            end, values[slot] = hash_until(text, start, _SEPARATOR)
            if is_spelt:
                values[slot], cells.rarity[row, slot] = NO_VALUE, MARKED
            cells.spans[row, slot, 0], cells.spans[row, slot, 1] = start, end
            start = end + 1
        for address in addresses:
            area = values[address + POSTAL] or values[address + CITY]
            if values[address + STREET]:
                values[address + HOME] = combine(values[address + STREET], area)
        for key in range(len(keys)):
            is_placeholder = placeholders[row - first_row, keys[key]]
            values[len(values) - len(keys) + key] = NO_VALUE if is_placeholder else values[keys[key]]


@kernel
def _use_names_in_emails(cells: Cells, email: int) -> None:
    for row in range(len(cells.values)):
        if cells.rarity[row, GIVEN] >= MARKED and cells.values[row, email] and cells.rarity[row, email] < MARKED:
            for slot in (GIVEN, SURNAME):
                cells.values[row, slot] = hash_bytes(text_of(cells, row, slot))


@kernel
def _contents(values: Array, sections: Sections, contents: Array) -> None:
    for row in range(len(values)):
        contents[row] = content_of(values[row], sections)


@kernel
def _gather(data: Array, starts: Array, offsets: Array, gathered: Array) -> None:
    for row in range(len(starts)):
        for position in range(offsets[row + 1] - offsets[row]):
            gathered[offsets[row] + position] = data[starts[row] + position]
