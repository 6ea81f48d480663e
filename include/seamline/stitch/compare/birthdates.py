"""Compares birthdates."""

from seamline.kernels.compiled import Array, helper
from seamline.stitch.compare.values import equality, evidence_of
from seamline.stitch.layout import (
    BIRTHDATE,
)
from seamline.stitch.levels import Field, Level
from seamline.stitch.records import Cells, text_of
from seamline.stitch.spelling import (
    shared_start,
)


@helper
def compare_birthdates(cells: Cells, a: int, b: int, found: Array) -> None:
    level = equality(cells.values[a, BIRTHDATE], cells.values[b, BIRTHDATE])
    if level == Level.DIFFERENT:
        level = _date_level(text_of(cells, a, BIRTHDATE), text_of(cells, b, BIRTHDATE))
    found[Field.BIRTHDATE] = evidence_of(cells, a, BIRTHDATE, b, BIRTHDATE, level)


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
