"""Compares pairs of records field by field. It says how well values agree, not what that is worth."""

from dataclasses import dataclass

import numpy as np

from seamline.config.sections import Stitch
from seamline.kernels.compiled import Array, helper, kernel
from seamline.kernels.strings import shared_start
from seamline.stitch.fields import BIRTHDATE, RARITIES, SOURCE, STEPS_PER_BIT, YEAR, Field, Level
from seamline.stitch.match.contacts import compare_addresses, compare_contacts
from seamline.stitch.match.evidence import SOURCES_SHIFT, equality, evidence_of, likeness
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.match.names import (
    compare_generation_and_gender,
    compare_names,
    compare_with_emails,
    nickname_table,
    prefetch_nicknames,
)
from seamline.stitch.records import ADDRESS_SLOTS, POSTAL, STREET, Cells, Records, Sections, look_ahead, text_of

_MOST_SOURCES = 31
_YEARS_APART = 4
_RARITY_OF_A_YEAR = 6 * STEPS_PER_BIT
_ZERO, _ONE = ord("0"), ord("1")


@dataclass(frozen=True)
class Comparer:
    records: Records
    nicknames: Array
    established: int
    """A name with at most this rarity is too common to be only a misspelling."""
    sources: Array
    """The hashes of the sources that the model tells apart. Any other has the number after theirs."""

    def __call__(self, left: Array, right: Array, *, screen: bool = False) -> Array:
        """Each pair's evidence, by field. With `screen`, that of a hopeless pair may be left unfinished."""
        cells, sections = self.records.cells, self.records.layout.sections
        evidence = np.zeros((len(left), Field.ATTRIBUTE + sections.keys - sections.attributes), np.uint32)
        # Unsigned, since numba checks every signed index for counting from the end.
        left, right = (np.require(side, np.uint32, ["C", "W"]) for side in (left, right))
        _compare(cells, sections, self.nicknames, self.established, self.sources, screen, left, right, evidence)
        return evidence


def comparer(records: Records, frequencies: Frequencies, settings: Stitch) -> Comparer:
    nicknames = nickname_table(settings.nicknames, settings.not_nicknames)
    return Comparer(records, nicknames, frequencies.established, largest_sources(frequencies))


def largest_sources(frequencies: Frequencies) -> Array:
    sizes = frequencies.sources
    return np.array(sorted(sizes, key=lambda source: (-sizes[source], source))[:_MOST_SOURCES], np.uint64)


@kernel
def _compare(
    cells: Cells,
    sections: Sections,
    nicknames: Array,
    established: int,
    sources: Array,
    screen: bool,
    left: Array,
    right: Array,
    evidence: Array,
) -> None:
    for pair in range(len(left)):
        look_ahead(cells, left, pair)
        look_ahead(cells, right, pair)
        soon = min(pair + 2, len(left) - 1)
        prefetch_nicknames(cells, left[soon], right[soon], nicknames)
        a, b, found = left[pair], right[pair], evidence[pair]
        x, y = cells.values[a], cells.values[b]
        compare_names(cells, a, b, nicknames, established, found)
        _compare_birthdates(cells, a, b, found)
        if not (screen and _is_hopeless(x, y, sections, found)):
            compare_generation_and_gender(x, y, found)
            compare_contacts(cells, a, b, sections, found)
            if sections.phones > sections.emails:
                compare_with_emails(cells, a, b, sections.emails, nicknames, established, found)
            for here in range(sections.addresses, sections.attributes, ADDRESS_SLOTS):
                for there in range(sections.addresses, sections.attributes, ADDRESS_SLOTS):
                    compare_addresses(cells, a, here, b, there, found)
            for slot in range(sections.attributes, sections.keys):
                level = likeness(cells, a, slot, b, slot)
                found[Field.ATTRIBUTE + slot - sections.attributes] = evidence_of(cells, a, slot, b, slot, level)
            has_one_email = found[Field.EMAIL] >= Level.INITIAL * RARITIES  # Emails are not handed on.
            if x[YEAR] and y[YEAR] and not has_one_email and abs(_year(cells, a) - _year(cells, b)) >= _YEARS_APART:
                found[Field.UPDATED] = Level.YEARS_APART * RARITIES
        one, other = _number_of(x[SOURCE], sources), _number_of(y[SOURCE], sources)
        number = max(one, other) * (max(one, other) + 1) // 2 + min(one, other)
        for field in range(len(found)):
            found[field] |= number << SOURCES_SHIFT


@helper
def _number_of(source: np.uint64, sources: Array) -> int:
    number = len(sources)
    for position in range(len(sources)):
        number = position if sources[position] == source else number
    return number


@helper
def _year(cells: Cells, row: int) -> int:
    year = 0
    for digit in text_of(cells, row, YEAR):
        year = 10 * year + digit - _ZERO
    return year


@helper
def _is_hopeless(x: Array, y: Array, sections: Sections, found: Array) -> bool:
    """Whether a name differs, and nothing that could make up for it agrees."""
    given, surname = found[Field.GIVEN_NAME] // RARITIES, found[Field.SURNAME] // RARITIES
    differs = Level.MISSING < given <= Level.OTHER_INITIAL or surname == Level.DIFFERENT
    if not differs or found[Field.BIRTHDATE] // RARITIES > Level.TWO_EDITS:
        return False
    for here in range(sections.emails, sections.addresses):
        for there in range(sections.emails, sections.addresses):
            if x[here] and x[here] == y[there]:
                return False
    for slot in range(sections.attributes, sections.spellings):
        if x[slot] and x[slot] == y[slot]:
            return False
    # The other name and the address can still do so.
    for here in range(sections.addresses, sections.attributes, ADDRESS_SLOTS):
        for there in range(sections.addresses, sections.attributes, ADDRESS_SLOTS):
            for part, name in ((STREET, max(given, surname)), (POSTAL, surname)):
                if name > Level.OTHER_INITIAL and x[here + part] and x[here + part] == y[there + part]:
                    return False
    return True


@helper
def _compare_birthdates(cells: Cells, a: int, b: int, found: Array) -> None:
    level = equality(cells.values[a, BIRTHDATE], cells.values[b, BIRTHDATE])
    if level == Level.MISSING:
        return
    x, y = text_of(cells, a, BIRTHDATE), text_of(cells, b, BIRTHDATE)
    if level == Level.DIFFERENT:
        level = _date_level(x, y)
    found[Field.BIRTHDATE] = evidence_of(cells, a, BIRTHDATE, b, BIRTHDATE, level)
    if (_is_default(x) or _is_default(y)) and level != Level.ONE_EDIT:
        rarity = min(found[Field.BIRTHDATE] % RARITIES, _RARITY_OF_A_YEAR)
        is_near = shared_start(x, y) >= 4
        found[Field.BIRTHDATE] = (Level.DEFAULT_DATE if is_near else Level.OTHER_DEFAULT_DATE) * RARITIES + rarity


@helper
def _is_default(date: Array) -> bool:
    return bool(len(date) == 8 and date[4] == date[6] == _ZERO and date[5] == date[7] == _ONE)


@helper
def _date_level(x: Array, y: Array) -> Level:
    same_year = shared_start(x, y) >= 4
    if len(x) != 8 or len(y) != 8:
        return Level.PART if same_year else Level.DIFFERENT
    if same_year and x[4] == y[6] and x[5] == y[7] and x[6] == y[4] and x[7] == y[5]:
        return Level.SWAPPED
    wrong_digits = 0
    for position in range(8):
        wrong_digits += x[position] != y[position]
    if wrong_digits <= 2:
        return Level.ONE_EDIT if wrong_digits == 1 else Level.TWO_EDITS
    return Level.SAME_YEAR if same_year else Level.DIFFERENT
