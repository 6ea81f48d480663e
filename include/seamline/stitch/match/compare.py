"""Compares pairs of records field by field. It says how well values agree, not what that is worth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from seamline.config.sections import Stitch
from seamline.identifiers.name import built_in_nicknames
from seamline.identifiers.words import LETTERS, simplify
from seamline.kernels import strings
from seamline.kernels.compiled import Array, helper, kernel
from seamline.kernels.hashing import HashIndex, hash_texts, probe
from seamline.kernels.strings import edits, shared_end, shared_start
from seamline.stitch.fields import (
    BIRTHDATE,
    GENDER,
    GIVEN,
    MIDDLE,
    RARITIES,
    STEPS_PER_BIT,
    SUFFIX,
    SURNAME,
    Field,
    Level,
)
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.records import (
    ADDRESS_SLOTS,
    CITY,
    HOME,
    POSTAL,
    STATE,
    STREET,
    UNIT,
    Cells,
    Records,
    Sections,
    look_ahead,
    text_of,
)

NameLists = Mapping[str, Sequence[str]]
_THREE_SOUNDS = 0x100
_TYPO_RATIO = 4 * STEPS_PER_BIT
"""A misspelling is at least this much rarer than the name itself."""
_AT = ord("@")
_PLUS, _ZERO = ord("+"), ord("0")
_SHORTEST_LOCAL_PHONE = 7
_CODE_LENGTHS = np.full(100, 3)
"""How many digits a calling code has, by a number's first two. E.164 fixes these."""
_CODE_LENGTHS[np.r_[10:20, 70:80]] = 1
_CODE_LENGTHS[np.r_[20, 27, 30:35, 36, 39:42, 43:50, 51:59, 60:67, 81, 82, 84, 86, 90:96, 98]] = 2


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


def comparer(records: Records, frequencies: Frequencies, settings: Stitch) -> Comparer:
    return Comparer(records, _nickname_table(settings.nicknames, settings.not_nicknames), frequencies.established)


def _nickname_table(added: NameLists, removed: NameLists) -> Array:
    """A hash table in which kernels look up nicknames.

    It holds the hash of every listed name, the XOR of a name's with each of its nicknames', and the negated XOR of
    every two nicknames of one name.
    """
    names, nicknames = _hashes([*built_in_nicknames(), *_pairs(added)])
    dropped = np.bitwise_xor(*_hashes(_pairs(removed)))
    kept = pl.DataFrame({"name": names, "nickname": nicknames}).filter(~np.isin(names ^ nicknames, dropped))
    siblings = kept.join(kept, on="name").select(pl.col("nickname") ^ pl.col("nickname_right")).to_series().to_numpy()
    pairs = (kept["name"] ^ kept["nickname"]).to_numpy()
    return HashIndex(np.concatenate([names, nicknames, pairs, ~np.setdiff1d(siblings, dropped)])).table


def _pairs(lists: NameLists) -> list[tuple[str, str]]:
    return [(name, nickname) for name, nicknames in lists.items() for nickname in nicknames]


def _hashes(pairs: list[tuple[str, str]]) -> tuple[Array, Array]:
    hashes = hash_texts(simplify(pl.Series([name for pair in pairs for name in pair], dtype=pl.String), LETTERS))
    return hashes[::2], hashes[1::2]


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
        _compare_names(cells, a, b, nicknames, established, found)
        _compare_birthdates(cells, a, b, found)
        if screen and _is_hopeless(cells.values[a], cells.values[b], sections, found):
            continue
        _compare_generation_and_gender(cells.values[a], cells.values[b], found)
        _compare_contacts(cells, a, b, sections, found)
        for here in range(sections.addresses, sections.attributes, ADDRESS_SLOTS):
            for there in range(sections.addresses, sections.attributes, ADDRESS_SLOTS):
                _compare_addresses(cells, a, here, b, there, found)
        for slot in range(sections.attributes, sections.keys):
            level = _likeness(cells, a, slot, b, slot)
            found[Field.ATTRIBUTE + slot - sections.attributes] = _evidence_of(cells, a, slot, b, slot, level)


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


@helper
def _evidence_of(cells: Cells, a: int, here: int, b: int, there: int, level: Level) -> int:
    """A level and the rarity of the commoner value, as one number."""
    rarity = min(cells.rarity[a, here], cells.rarity[b, there]) if level > Level.DIFFERENT else 0
    return int(level.value * RARITIES + rarity)


@helper
def _equality(first: np.uint64, second: np.uint64) -> Level:
    if not (first and second):
        return Level.MISSING
    return Level.EXACT if first == second else Level.DIFFERENT


@helper
def _likeness(cells: Cells, a: int, here: int, b: int, there: int) -> Level:
    """Equality, allowing for slips of the finger in values that are long enough to tell."""
    level = _equality(cells.values[a, here], cells.values[b, there])
    if level == Level.DIFFERENT:
        x, y = text_of(cells, a, here), text_of(cells, b, there)
        distance = edits(x, y)
        if distance <= 2 and max(len(x), len(y)) > 3 * distance:
            # No edits at all means that only case tells two loyalty ids apart.
            return Level.ONE_EDIT if distance <= 1 else Level.TWO_EDITS
    return level


@helper
def _compare_names(cells: Cells, a: int, b: int, nicknames: Array, established: int, found: Array) -> None:
    x, y = cells.values[a], cells.values[b]
    agree_crosswise = (x[GIVEN] and x[GIVEN] == y[SURNAME]) or (x[SURNAME] and x[SURNAME] == y[GIVEN])
    crossed = agree_crosswise and x[GIVEN] != y[GIVEN] and x[SURNAME] != y[SURNAME]
    for here in range(GIVEN, SURNAME + 1):
        there = SURNAME - here if crossed else here
        level = _equality(x[here], y[there])
        if level != Level.MISSING:
            level = _name_level(cells, a, here, b, there, nicknames, established)
        found[here] = _evidence_of(cells, a, here, b, there, level)
    goes_by_middle_name = x[GIVEN] == y[MIDDLE] or x[MIDDLE] == y[GIVEN]
    if goes_by_middle_name and found[Field.GIVEN_NAME] // RARITIES == Level.DIFFERENT:
        found[Field.GIVEN_NAME] = Level.SWAPPED * RARITIES
        found[Field.MIDDLE_NAME] = Level.MISSING


@helper
def _name_level(cells: Cells, a: int, here: int, b: int, there: int, nicknames: Array, established: int) -> Level:
    x, y = text_of(cells, a, here), text_of(cells, b, there)
    first, second = cells.values[a, here], cells.values[b, there]
    if min(len(x), len(y)) == 1:
        return Level.INITIAL if x[0] == y[0] else Level.OTHER_INITIAL
    if first == second:
        return Level.EXACT
    is_given = here != SURNAME and there != SURNAME
    if is_given and nicknames[probe(nicknames, first ^ second)]:
        return Level.NICKNAME
    level = _name_spelling(x, y)
    if is_given and level < Level.PART and nicknames[probe(nicknames, ~(first ^ second))]:
        return Level.NICKNAMES_OF_ONE_NAME
    if level == Level.ONE_EDIT or level == Level.SOUNDS_ALIKE or level == Level.TWO_EDITS:
        rarity_x, rarity_y = np.int64(cells.rarity[a, here]), np.int64(cells.rarity[b, there])
        both_common = max(rarity_x, rarity_y) <= established and abs(rarity_x - rarity_y) < _TYPO_RATIO
        both_listed = is_given and nicknames[probe(nicknames, first)] and nicknames[probe(nicknames, second)]
        if both_common or both_listed:
            return Level.ANOTHER_NAME if level != Level.TWO_EDITS else Level.SIMILAR
    return level


@helper
def _name_spelling(x: Array, y: Array) -> Level:
    if strings.trailing_digits(x) and strings.trailing_digits(y):  # Guest12 is no misspelling of Guest13.
        return Level.DIFFERENT
    shorter, longer = min(len(x), len(y)), max(len(x), len(y))
    distance, start = edits(x, y), shared_start(x, y)
    if distance == 1 and longer > 2:
        return Level.ONE_EDIT
    if shorter >= 3 and (start == shorter or shared_end(x, y) == shorter):
        return Level.PART
    sounds = strings.sound(x)
    if sounds >= _THREE_SOUNDS and sounds == strings.sound(y):
        return Level.SOUNDS_ALIKE
    if distance == 2 and longer > 4:
        return Level.TWO_EDITS
    return Level.SIMILAR if start >= 3 else Level.DIFFERENT


@helper
def _compare_generation_and_gender(x: Array, y: Array, found: Array) -> None:
    one_sided = (x[SUFFIX] == 0) != (y[SUFFIX] == 0)
    found[Field.GENERATION] = RARITIES * (Level.ONE_SIDED if one_sided else _equality(x[SUFFIX], y[SUFFIX]))
    gender = _equality(x[GENDER], y[GENDER])
    found[Field.GENDER] = RARITIES * gender
    level, rarity = divmod(found[Field.GIVEN_NAME], RARITIES)
    if gender == Level.DIFFERENT and Level.TWO_EDITS <= level < Level.EXACT and level != Level.SWAPPED:
        found[Field.GIVEN_NAME] = Level.ANOTHER_NAME * RARITIES + rarity  # Daniel and Daniela.


@helper
def _compare_birthdates(cells: Cells, a: int, b: int, found: Array) -> None:
    level = _equality(cells.values[a, BIRTHDATE], cells.values[b, BIRTHDATE])
    if level == Level.DIFFERENT:
        level = _date_level(text_of(cells, a, BIRTHDATE), text_of(cells, b, BIRTHDATE))
    found[Field.BIRTHDATE] = _evidence_of(cells, a, BIRTHDATE, b, BIRTHDATE, level)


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


@helper
def _compare_contacts(cells: Cells, a: int, b: int, sections: Sections, found: Array) -> None:
    for here in range(sections.emails, sections.addresses):
        is_email = here < sections.phones
        field = Field.EMAIL.value if is_email else Field.PHONE.value
        first, end = (sections.emails, sections.phones) if is_email else (sections.phones, sections.addresses)
        for there in range(first, end):
            level = _likeness(cells, a, here, b, there)
            if Level.MISSING < level < Level.EXACT:
                x, y = text_of(cells, a, here), text_of(cells, b, there)
                level = _email_level(cells, a, b, x, y, level) if is_email else _phone_level(x, y, level)
            found[field] = max(np.int64(found[field]), _evidence_of(cells, a, here, b, there, level))


@helper
def _phone_level(x: Array, y: Array, spelling: Level) -> Level:
    """A local number is part of the whole one, and so are the same national digits under another calling code."""
    x, y = x[_national_start(x) :], y[_national_start(y) :]
    return Level.PART if shared_end(x, y) == min(len(x), len(y)) >= _SHORTEST_LOCAL_PHONE else spelling


@helper
def _national_start(phone: Array) -> int:
    if len(phone) < 4 or phone[0] != _PLUS:
        return 0
    return int(1 + _CODE_LENGTHS[10 * (phone[1] - _ZERO) + phone[2] - _ZERO])


@helper
def _email_level(cells: Cells, a: int, b: int, x: Array, y: Array, spelling: Level) -> Level:
    box_x, box_y = x[: strings.position_of(x, _AT)], y[: strings.position_of(y, _AT)]
    start, end = shared_start(box_x, box_y), shared_end(box_x, box_y)
    if start == len(box_x) == len(box_y):
        if spelling != Level.DIFFERENT:
            return spelling
        return Level.BUILT_FROM_THE_NAME if _is_only_a_name(box_x, cells, a) else Level.SAME_MAILBOX
    if spelling == Level.DIFFERENT and (
        max(start, end) < 2 or strings.overlap(box_x, box_y) < 0.5 or strings.overlap(x, y) < 0.6
    ):
        return Level.DIFFERENT
    digits_x, digits_y = strings.trailing_digits(box_x), strings.trailing_digits(box_y)
    if start >= len(box_x) - digits_x and start >= len(box_y) - digits_y:
        return Level.BUILT_FROM_THE_NAME  # The number is what tells jsmith71 from jsmith72.
    # A name explains a likeness, but not a single slip, nor the same number.
    is_explicable = spelling != Level.ONE_EDIT and not 2 <= digits_x == digits_y <= end
    if is_explicable and _hints_at_a_name(box_x, cells, a, b) and _hints_at_a_name(box_y, cells, a, b):
        return Level.BUILT_FROM_THE_NAME
    return Level.SIMILAR if spelling == Level.DIFFERENT else spelling


@helper
def _hints_at_a_name(mailbox: Array, cells: Cells, a: int, b: int) -> bool:
    """Whether the mailbox holds the start of one of either record's names."""
    for row in (a, b):
        for slot in (GIVEN, SURNAME):
            name = text_of(cells, row, slot)[:4]
            if len(name) > 1 and strings.contains(mailbox, name):
                return True
    return False


@helper
def _is_only_a_name(mailbox: Array, cells: Cells, row: int) -> bool:
    """Whether the mailbox is the record's name and at most two further characters."""
    given, surname = text_of(cells, row, GIVEN), text_of(cells, row, SURNAME)
    of_given = len(given) * strings.contains(mailbox, given)
    of_surname = len(surname) * strings.contains(mailbox, surname)
    return of_given + of_surname > 0 and len(mailbox) - of_given - of_surname <= 2


@helper
def _compare_addresses(cells: Cells, a: int, here: int, b: int, there: int, found: Array) -> None:
    """Compare two addresses by area, street and unit, and keep their evidence if it is the best so far."""
    area = _area_evidence(cells, a, here, b, there)
    area_level = area // RARITIES
    level = _likeness(cells, a, here + STREET, b, there + STREET)
    if Level.MISSING < level < Level.EXACT:
        level = _street_level(text_of(cells, a, here + STREET), text_of(cells, b, there + STREET), level)
    if level <= Level.SIMILAR and Level.MISSING < area_level <= Level.SAME_STATE:
        level = Level.MISSING  # The area has already counted against somebody who moved.
    street = _evidence_of(cells, a, here + STREET, b, there + STREET, level)
    if level > Level.SAME_NUMBER and area_level > Level.SAME_STATE:
        # The area has been counted, so the street adds only what sets it apart within the area.
        within_area = _evidence_of(cells, a, here + HOME, b, there + HOME, level) - area % RARITIES
        street = max(within_area, level * RARITIES + 4 * STEPS_PER_BIT)
    unit = _likeness(cells, a, here + UNIT, b, there + UNIT) if level > Level.NEXT_DOOR else Level.MISSING
    if street + area > found[Field.STREET] + found[Field.AREA]:
        found[Field.AREA], found[Field.STREET] = area, street
        found[Field.UNIT] = _evidence_of(cells, a, here + UNIT, b, there + UNIT, unit)


@helper
def _street_level(x: Array, y: Array, spelling: Level) -> Level:
    digits, start = strings.leading_digits(x), shared_start(x, y)
    same_number = 0 < digits == strings.leading_digits(y) and start >= digits
    if spelling != Level.DIFFERENT:
        return (
            Level.NEXT_DOOR if start <= digits and not same_number and strings.leading_digits(y) * digits else spelling
        )
    if same_number and start == min(len(x), len(y)) >= digits + 4:
        return Level.PART
    if (same_number or max(start, shared_end(x, y)) >= 6) and strings.overlap(x, y) >= 0.55:
        return Level.SIMILAR
    return Level.SAME_NUMBER if same_number else Level.DIFFERENT


@helper
def _area_evidence(cells: Cells, a: int, here: int, b: int, there: int) -> int:
    postal = _equality(cells.values[a, here + POSTAL], cells.values[b, there + POSTAL])
    if postal == Level.EXACT:
        return _evidence_of(cells, a, here + POSTAL, b, there + POSTAL, postal)
    city = _likeness(cells, a, here + CITY, b, there + CITY)
    if postal == Level.DIFFERENT:
        x, y = text_of(cells, a, here + POSTAL), text_of(cells, b, there + POSTAL)
        if city != Level.DIFFERENT and len(x) > 3 and edits(x, y) == 1:
            postal = Level.ONE_EDIT
        elif shared_start(x, y) >= max(3, len(x) - 3):
            postal = Level.SAME_DISTRICT
    if postal == Level.ONE_EDIT or (postal == Level.SAME_DISTRICT and city <= Level.DIFFERENT):
        return _evidence_of(cells, a, here + POSTAL, b, there + POSTAL, postal)
    if city > Level.DIFFERENT:
        same_city = Level.SAME_CITY if postal == Level.MISSING else Level.SAME_CITY_OTHER_POSTCODE
        level = same_city if city == Level.EXACT else Level.CITY_MISSPELT
        return _evidence_of(cells, a, here + CITY, b, there + CITY, level)
    state = _equality(cells.values[a, here + STATE], cells.values[b, there + STATE])
    if postal == city == Level.MISSING and state == Level.EXACT:
        return _evidence_of(cells, a, here + STATE, b, there + STATE, Level.SAME_STATE)
    return RARITIES * Level.DIFFERENT if postal != Level.MISSING or city != Level.MISSING else 0
