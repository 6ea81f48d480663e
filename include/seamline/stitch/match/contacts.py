"""Compares the emails, phones and addresses of two records."""

import numpy as np

from seamline.kernels import strings
from seamline.kernels.compiled import Array, helper
from seamline.kernels.strings import edits, shared_end, shared_start
from seamline.stitch.fields import GIVEN, RARITIES, STEPS_PER_BIT, SURNAME, Field, Level
from seamline.stitch.match.evidence import equality, evidence_of, likeness
from seamline.stitch.records import CITY, HOME, POSTAL, STATE, STREET, UNIT, Cells, Sections, text_of

_AT = ord("@")
_PLUS, _ZERO = ord("+"), ord("0")
_SHORTEST_LOCAL_PHONE = 7
_CODE_LENGTHS = np.full(100, 3)
"""How many digits a calling code has, by a number's first two. E.164 fixes these."""
_CODE_LENGTHS[np.r_[10:20, 70:80]] = 1
_CODE_LENGTHS[np.r_[20, 27, 30:35, 36, 39:42, 43:50, 51:59, 60:67, 81, 82, 84, 86, 90:96, 98]] = 2


@helper
def compare_contacts(cells: Cells, a: int, b: int, sections: Sections, found: Array) -> None:
    for here in range(sections.emails, sections.addresses):
        is_email = here < sections.phones
        field = Field.EMAIL.value if is_email else Field.PHONE.value
        first, end = (sections.emails, sections.phones) if is_email else (sections.phones, sections.addresses)
        for there in range(first, end):
            level = likeness(cells, a, here, b, there)
            if Level.MISSING < level < Level.SHARED:
                x, y = text_of(cells, a, here), text_of(cells, b, there)
                level = _email_level(cells, a, b, x, y, level) if is_email else _phone_level(x, y, level)
            found[field] = max(np.int64(found[field]), evidence_of(cells, a, here, b, there, level))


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
        if spelling != Level.ONE_EDIT and _may_be_only_a_name(box_x, cells, a, b):
            return Level.BUILT_FROM_THE_NAME
        return Level.SAME_MAILBOX if spelling == Level.DIFFERENT else spelling
    if _are_colleagues(cells, a, b, x, y):
        return Level.COLLEAGUES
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
def _are_colleagues(cells: Cells, a: int, b: int, x: Array, y: Array) -> bool:
    if equality(cells.values[a, SURNAME], cells.values[b, SURNAME]) != Level.DIFFERENT:
        return False
    one, other = text_of(cells, a, SURNAME), text_of(cells, b, SURNAME)
    has_one_domain = shared_end(x, y) >= len(x) - strings.position_of(x, _AT) > 0
    return has_one_domain and strings.contains(x, one) and strings.contains(y, other) and edits(one, other) > 2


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
def _may_be_only_a_name(mailbox: Array, cells: Cells, a: int, b: int) -> bool:
    """Whether the mailbox is either record's name and at most two further characters. If neither has a whole name, any
    mailbox without a long number may be.
    """
    has_whole_name = False
    for row in (a, b):
        given, surname = text_of(cells, row, GIVEN), text_of(cells, row, SURNAME)
        spelt = len(given) * strings.contains(mailbox, given) + len(surname) * strings.contains(mailbox, surname)
        if spelt and len(mailbox) - spelt <= 2:
            return True
        has_whole_name |= min(len(given), len(surname)) > 1
    return not has_whole_name and strings.trailing_digits(mailbox) <= 2


@helper
def compare_addresses(cells: Cells, a: int, here: int, b: int, there: int, found: Array) -> None:
    """Compare two addresses by area, street and unit, and keep their evidence if it is the best so far."""
    area = _area_evidence(cells, a, here, b, there)
    area_level = area // RARITIES
    level = likeness(cells, a, here + STREET, b, there + STREET)
    if Level.MISSING < level < Level.SHARED:
        level = _street_level(text_of(cells, a, here + STREET), text_of(cells, b, there + STREET), level)
    if level <= Level.SIMILAR and Level.MISSING < area_level <= Level.SAME_STATE:
        level = Level.MISSING  # The area has already counted against somebody who moved.
    street = evidence_of(cells, a, here + STREET, b, there + STREET, level)
    if level > Level.SAME_NUMBER and area_level > Level.SAME_STATE:
        # The area has been counted, so the street adds only what sets it apart within the area.
        within_area = evidence_of(cells, a, here + HOME, b, there + HOME, level) - area % RARITIES
        street = max(within_area, level * RARITIES + 4 * STEPS_PER_BIT)
    unit = likeness(cells, a, here + UNIT, b, there + UNIT) if level > Level.NEXT_DOOR else Level.MISSING
    if street + area > found[Field.STREET] + found[Field.AREA]:
        found[Field.AREA], found[Field.STREET] = area, street
        found[Field.UNIT] = evidence_of(cells, a, here + UNIT, b, there + UNIT, unit)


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
    postal = equality(cells.values[a, here + POSTAL], cells.values[b, there + POSTAL])
    if postal == Level.EXACT:
        return evidence_of(cells, a, here + POSTAL, b, there + POSTAL, postal)
    city = likeness(cells, a, here + CITY, b, there + CITY)
    if postal == Level.DIFFERENT:
        x, y = text_of(cells, a, here + POSTAL), text_of(cells, b, there + POSTAL)
        if city != Level.DIFFERENT and len(x) > 3 and edits(x, y) == 1:
            postal = Level.ONE_EDIT
        elif shared_start(x, y) >= max(3, len(x) - 3):
            postal = Level.SAME_DISTRICT
    if postal == Level.ONE_EDIT or (postal == Level.SAME_DISTRICT and city <= Level.DIFFERENT):
        return evidence_of(cells, a, here + POSTAL, b, there + POSTAL, postal)
    if city > Level.DIFFERENT:
        same_city = Level.SAME_CITY if postal == Level.MISSING else Level.SAME_CITY_OTHER_POSTCODE
        level = same_city if city == Level.EXACT else Level.CITY_MISSPELT
        return evidence_of(cells, a, here + CITY, b, there + CITY, level)
    state = equality(cells.values[a, here + STATE], cells.values[b, there + STATE])
    is_elsewhere = postal != Level.MISSING or city != Level.MISSING
    if state == Level.EXACT:
        level = Level.ELSEWHERE_IN_STATE if is_elsewhere else Level.SAME_STATE
        return evidence_of(cells, a, here + STATE, b, there + STATE, level)
    return RARITIES * Level.DIFFERENT if is_elsewhere else 0
