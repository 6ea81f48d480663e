"""Compares pairs of records field by field. It says how well values agree, not what that is worth."""

from dataclasses import dataclass

import numpy as np

from seamline.config.sections import Stitch
from seamline.kernels.compiled import Array, helper, kernel
from seamline.stitch.fields import Field
from seamline.stitch.layout import ADDRESS_SLOTS, STREET, Sections
from seamline.stitch.levels import RARITIES, Level
from seamline.stitch.match.compare.contacts import compare_addresses, compare_contacts
from seamline.stitch.match.compare.personal import (
    compare_birthdates,
    compare_generation_and_gender,
    compare_names,
    nickname_table,
)
from seamline.stitch.match.compare.values import evidence_of, likeness
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.records import Cells, Records, look_ahead


@dataclass(frozen=True)
class Comparer:
    records: Records
    nicknames: Array
    established: int
    """A name with at most this rarity is too common to be only a misspelling."""

    def __call__(self, left: Array, right: Array, *, screen: bool = False) -> Array:
        """Each pair's evidence, by field. With `screen`, that of a hopeless pair may be left unfinished."""
        sections = self.records.layout.sections
        evidence = np.zeros((len(left), Field.ATTRIBUTE + sections.keys - sections.attributes), np.uint16)
        # Unsigned, since numba checks every signed index for counting from the end.
        left, right = (np.require(side, np.uint32, ["C", "W"]) for side in (left, right))
        _compare(self.records.cells, sections, self.nicknames, self.established, screen, left, right, evidence)
        return evidence


@kernel
def _compare(
    cells: Cells,
    sections: Sections,
    nicknames: Array,
    established: int,
    screen: bool,
    left: Array,
    right: Array,
    evidence: Array,
) -> None:
    for pair in range(len(left)):
        look_ahead(cells, left, pair)
        look_ahead(cells, right, pair)
        a, b, found = left[pair], right[pair], evidence[pair]
        compare_names(cells, a, b, nicknames, established, found)
        compare_birthdates(cells, a, b, found)
        if screen and _is_hopeless(cells.values[a], cells.values[b], sections, found):
            continue
        compare_generation_and_gender(cells.values[a], cells.values[b], found)
        compare_contacts(cells, a, b, sections, found)
        for here in range(sections.addresses, sections.attributes, ADDRESS_SLOTS):
            for there in range(sections.addresses, sections.attributes, ADDRESS_SLOTS):
                compare_addresses(cells, a, here, b, there, found)
        for slot in range(sections.attributes, sections.keys):
            level = likeness(cells, a, slot, b, slot)
            found[Field.ATTRIBUTE + slot - sections.attributes] = evidence_of(cells, a, slot, b, slot, level)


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
            if max(given, surname) > Level.OTHER_INITIAL and x[here + STREET] and x[here + STREET] == y[there + STREET]:
                return False
    return True


def comparer(records: Records, frequencies: Frequencies, settings: Stitch) -> Comparer:
    return Comparer(records, nickname_table(settings.nicknames, settings.not_nicknames), frequencies.established)
