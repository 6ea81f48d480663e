"""Compares two single values."""

import numpy as np

from seamline.kernels.compiled import helper
from seamline.stitch.levels import RARITIES, Level
from seamline.stitch.records import Cells, text_of
from seamline.stitch.spelling import (
    edits,
)


@helper
def evidence_of(cells: Cells, a: int, here: int, b: int, there: int, level: Level) -> int:
    rarity = min(cells.rarity[a, here], cells.rarity[b, there]) if level > Level.DIFFERENT else 0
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
            return Level.ONE_EDIT if distance == 1 else Level.TWO_EDITS
    return level
