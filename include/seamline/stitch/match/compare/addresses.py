"""Compares addresses: the area, then the street within it, then the unit."""

from seamline.kernels.compiled import Array, helper
from seamline.stitch.fields import Field
from seamline.stitch.layout import CITY, HOME, POSTAL, STATE, STREET, UNIT
from seamline.stitch.levels import RARITIES, STEPS_PER_BIT, Level
from seamline.stitch.match.compare.values import (
    edits,
    equality,
    evidence_of,
    leading_digits,
    likeness,
    overlap,
    shared_end,
    shared_start,
)
from seamline.stitch.records import Cells, text_of


@helper
def compare_addresses(cells: Cells, a: int, here: int, b: int, there: int, found: Array) -> None:
    """Keep this pair of addresses' evidence if it is the best so far."""
    area = _area_evidence(cells, a, here, b, there)
    area_level = area // RARITIES
    level = likeness(cells, a, here + STREET, b, there + STREET)
    if Level.MISSING < level < Level.EXACT:
        level = _street_level(text_of(cells, a, here + STREET), text_of(cells, b, there + STREET), level)
    if level <= Level.SIMILAR and Level.MISSING < area_level <= Level.SAME_STATE:
        level = Level.MISSING  # A move counts once.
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
    digits, start = leading_digits(x), shared_start(x, y)
    same_number = 0 < digits == leading_digits(y) and start >= digits
    if spelling != Level.DIFFERENT:
        return Level.NEXT_DOOR if start <= digits and not same_number and leading_digits(y) * digits else spelling
    if same_number and start == min(len(x), len(y)) >= digits + 4:
        return Level.PART
    if (same_number or max(start, shared_end(x, y)) >= 6) and overlap(x, y) >= 0.55:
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
        return evidence_of(
            cells, a, here + CITY, b, there + CITY, same_city if city == Level.EXACT else Level.CITY_MISSPELT
        )
    state = equality(cells.values[a, here + STATE], cells.values[b, there + STATE])
    if postal == city == Level.MISSING and state == Level.EXACT:
        return evidence_of(cells, a, here + STATE, b, there + STATE, Level.SAME_STATE)
    return RARITIES * Level.DIFFERENT if postal != Level.MISSING or city != Level.MISSING else 0
