"""One field's evidence, and the comparisons that all fields start from."""

import numpy as np

from seamline.kernels.compiled import Array, helper
from seamline.kernels.strings import edits
from seamline.stitch.fields import RARITIES, Level
from seamline.stitch.records import MARKED, Cells, text_of

SOURCES_SHIFT = 16
"""A finished pair's evidence has the number of its pair of sources above this bit, in every field."""
WITHOUT_SOURCES = (1 << SOURCES_SHIFT) - 1
MAYBE_MISSPELT = Level.DIFFERENT * RARITIES + 1
"""The evidence of given names that differ, when hardly anybody else has one of them."""


def levels_of(evidence: Array) -> Array:
    return np.asarray((evidence & WITHOUT_SOURCES) // RARITIES)


@helper
def level_of(evidence: int) -> int:
    return int((np.int64(evidence) & WITHOUT_SOURCES) // RARITIES)


@helper
def is_conflict(level: int) -> bool:
    return Level.MISSING < level <= Level.ANOTHER_NAME and level != Level.SAME_STATE


@helper
def is_marked(cells: Cells, row: int, slot: int) -> bool:
    return bool(cells.rarity[row, slot] >= MARKED)


@helper
def rarity_of(cells: Cells, row: int, slot: int) -> int:
    return int(np.int64(cells.rarity[row, slot]) & (MARKED - 1))


@helper
def evidence_of(cells: Cells, a: int, here: int, b: int, there: int, level: Level) -> int:
    """A level and the rarity of the commoner value, as one number."""
    rarity = min(rarity_of(cells, a, here), rarity_of(cells, b, there)) if level > Level.DIFFERENT else 0
    return int(level.value * RARITIES + rarity)


@helper
def equality(first: np.uint64, second: np.uint64) -> Level:
    if not (first and second):
        return Level.MISSING
    return Level.EXACT if first == second else Level.DIFFERENT


@helper
def likeness(cells: Cells, a: int, here: int, b: int, there: int) -> Level:
    """Equality, allowing for slips of the finger in values that are long enough to tell."""
    level = equality(cells.values[a, here], cells.values[b, there])
    if level == Level.DIFFERENT:
        x, y = text_of(cells, a, here), text_of(cells, b, there)
        distance = edits(x, y)
        if distance <= 2 and max(len(x), len(y)) > 3 * distance:
            # No edits at all means that only case tells two loyalty ids apart.
            return Level.ONE_EDIT if distance <= 1 else Level.TWO_EDITS
    elif level == Level.EXACT and is_marked(cells, a, here) and is_marked(cells, b, there):
        return Level.SHARED
    return level
