"""Compares names and birthdates, and the generation and gender that qualify a name."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from seamline.identifiers.name import built_in_nicknames
from seamline.identifiers.words import LETTERS, simplify
from seamline.kernels.compiled import Array, helper
from seamline.kernels.hashing import HashIndex, hash_texts, probe
from seamline.stitch.fields import Field
from seamline.stitch.layout import BIRTHDATE, GENDER, GIVEN, MIDDLE, SUFFIX, SURNAME
from seamline.stitch.levels import RARITIES, STEPS_PER_BIT, Level
from seamline.stitch.match.compare.values import (
    edits,
    equality,
    evidence_of,
    shared_end,
    shared_start,
    sound,
    trailing_digits,
)
from seamline.stitch.records import Cells, text_of

NameLists = Mapping[str, Sequence[str]]
_THREE_SOUNDS = 0x100
_TYPO_RATIO = 4 * STEPS_PER_BIT
"""A misspelling is at least this much rarer than the name itself."""


def nickname_table(added: NameLists, removed: NameLists) -> Array:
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


@helper
def compare_names(cells: Cells, a: int, b: int, nicknames: Array, established: int, found: Array) -> None:
    x, y = cells.values[a], cells.values[b]
    agree_crosswise = (x[GIVEN] and x[GIVEN] == y[SURNAME]) or (x[SURNAME] and x[SURNAME] == y[GIVEN])
    crossed = agree_crosswise and x[GIVEN] != y[GIVEN] and x[SURNAME] != y[SURNAME]
    for here in range(GIVEN, SURNAME + 1):
        there = SURNAME - here if crossed else here
        level = equality(x[here], y[there])
        if level != Level.MISSING:
            level = _name_level(cells, a, here, b, there, nicknames, established)
        found[here] = evidence_of(cells, a, here, b, there, level)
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
    if trailing_digits(x) and trailing_digits(y):  # Guest12 is no misspelling of Guest13.
        return Level.DIFFERENT
    shorter, longer = min(len(x), len(y)), max(len(x), len(y))
    distance, start = edits(x, y), shared_start(x, y)
    if distance == 1 and longer > 2:
        return Level.ONE_EDIT
    if shorter >= 3 and (start == shorter or shared_end(x, y) == shorter):
        return Level.PART
    sounds = sound(x)
    if sounds >= _THREE_SOUNDS and sounds == sound(y):
        return Level.SOUNDS_ALIKE
    if distance == 2 and longer > 4:
        return Level.TWO_EDITS
    return Level.SIMILAR if start >= 3 else Level.DIFFERENT


@helper
def compare_generation_and_gender(x: Array, y: Array, found: Array) -> None:
    one_sided = (x[SUFFIX] == 0) != (y[SUFFIX] == 0)
    found[Field.GENERATION] = RARITIES * (Level.ONE_SIDED if one_sided else equality(x[SUFFIX], y[SUFFIX]))
    gender = equality(x[GENDER], y[GENDER])
    found[Field.GENDER] = RARITIES * gender
    level, rarity = divmod(found[Field.GIVEN_NAME], RARITIES)
    if gender == Level.DIFFERENT and Level.TWO_EDITS <= level < Level.EXACT and level != Level.SWAPPED:
        found[Field.GIVEN_NAME] = Level.ANOTHER_NAME * RARITIES + rarity  # Daniel and Daniela.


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
