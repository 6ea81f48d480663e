"""Compares the names of two records, also with those that their emails spell."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from seamline.identifiers.name import built_in_nicknames
from seamline.identifiers.words import LETTERS, simplify
from seamline.kernels import strings
from seamline.kernels.compiled import Array, helper
from seamline.kernels.hashing import HashIndex, hash_bytes, hash_texts, prefetch_place, probe
from seamline.kernels.strings import edits, shared_end, shared_start
from seamline.stitch.fields import GENDER, GIVEN, MIDDLE, RARITIES, STEPS_PER_BIT, SUFFIX, SURNAME, Field, Level
from seamline.stitch.match.evidence import (
    MAYBE_MISSPELT,
    equality,
    evidence_of,
    is_conflict,
    is_marked,
    level_of,
    rarity_of,
)
from seamline.stitch.records import Cells, text_of

NameLists = Mapping[str, Sequence[str]]
_THREE_SOUNDS = 0x100
_TYPO_RATIO = 4 * STEPS_PER_BIT
"""A misspelling is at least this much rarer than the name itself."""
_OWNER_OF_A_MAILBOX = 3 * STEPS_PER_BIT
"""The most rarity that a name has in an email of both records: it only says which of its users is meant."""
_SHORTEST_IN_EMAIL = 3
_SIBLINGS = np.uint64(1)
_A, _E, _O, _AT = map(ord, "aeo@")


def nickname_table(added: NameLists, removed: NameLists) -> Array:
    """A hash table in which kernels look up nicknames.

    It holds the hash of every listed name, the XOR of a name's with each of its nicknames', and the XOR of every
    two nicknames of one name with _SIBLINGS. That changes only the last bit, so one read of memory finds both kinds.
    """
    names, nicknames = _hashes([*built_in_nicknames(), *_pairs(added)])
    dropped = np.bitwise_xor(*_hashes(_pairs(removed)))
    kept = pl.DataFrame({"name": names, "nickname": nicknames}).filter(~np.isin(names ^ nicknames, dropped))
    siblings = kept.join(kept, on="name").select(pl.col("nickname") ^ pl.col("nickname_right")).to_series().to_numpy()
    pairs = (kept["name"] ^ kept["nickname"]).to_numpy()
    return HashIndex(np.concatenate([names, nicknames, pairs, np.setdiff1d(siblings, dropped) ^ _SIBLINGS])).table


def _pairs(lists: NameLists) -> list[tuple[str, str]]:
    return [(name, nickname) for name, nicknames in lists.items() for nickname in nicknames]


def _hashes(pairs: list[tuple[str, str]]) -> tuple[Array, Array]:
    hashes = hash_texts(simplify(pl.Series([name for pair in pairs for name in pair], dtype=pl.String), LETTERS))
    return hashes[::2], hashes[1::2]


@helper
def prefetch_nicknames(cells: Cells, a: int, b: int, nicknames: Array) -> None:
    prefetch_place(nicknames, cells.values[a, GIVEN] ^ cells.values[b, GIVEN])


@helper
def compare_names(cells: Cells, a: int, b: int, nicknames: Array, established: int, found: Array) -> None:
    x, y = cells.values[a], cells.values[b]
    agree_crosswise = (x[GIVEN] and x[GIVEN] == y[SURNAME]) or (x[SURNAME] and x[SURNAME] == y[GIVEN])
    crossed = agree_crosswise and x[GIVEN] != y[GIVEN] and x[SURNAME] != y[SURNAME]
    if crossed and _right_way_round(cells, b, a) > _right_way_round(cells, a, b):
        a, b, x, y = b, a, y, x
    for here in range(GIVEN, SURNAME + 1):
        there = SURNAME - here if crossed else here
        if x[here] and y[there]:
            found[here] = evidence_of(
                cells, a, here, b, there, _level(cells, a, here, b, there, nicknames, established)
            )
    if level_of(found[GIVEN]) == Level.DIFFERENT and not crossed:
        for row in (a, b):
            if not _is_known_name(cells, row, nicknames, established):
                found[GIVEN] = MAYBE_MISSPELT
    if x[MIDDLE] or y[MIDDLE]:
        _compare_further_words(cells, a, b, nicknames, found)


@helper
def _right_way_round(cells: Cells, row: int, other: int) -> int:
    """A rank for one of two records whose names agree crosswise. It is higher if they are common where it has them."""
    x, y = cells.values[row], cells.values[other]
    rank = 2 * RARITIES * (x[GIVEN] != 0 and x[SURNAME] != 0)
    for slot in (GIVEN, SURNAME):
        rank -= rarity_of(cells, row, slot) * (x[slot] == y[SURNAME - slot])
    return int(4 * rank + 2 * (x[SURNAME] == y[GIVEN]) + (x[GIVEN] > y[GIVEN]))


@helper
def _is_known_name(cells: Cells, row: int, nicknames: Array, established: int) -> bool:
    return bool(rarity_of(cells, row, GIVEN) <= established or nicknames[probe(nicknames, cells.values[row, GIVEN])])


@helper
def _compare_further_words(cells: Cells, a: int, b: int, nicknames: Array, found: Array) -> None:
    """A word after the first may be half of the given name, the name that somebody goes by, or a first surname."""
    given, middle = level_of(found[GIVEN]), level_of(found[MIDDLE])
    if given >= Level.INITIAL and is_conflict(middle) and middle != Level.OTHER_INITIAL:
        found[GIVEN] = Level.ANOTHER_NAME * RARITIES + found[GIVEN] % RARITIES  # Jean Paul and Jean Luc.
    for one, other in ((a, b), (b, a)):
        x, y = cells.values[one], cells.values[other]
        first, second, whole = text_of(cells, one, GIVEN), text_of(cells, one, MIDDLE), text_of(cells, other, GIVEN)
        if not x[MIDDLE] or len(second) < 2:
            continue
        if x[MIDDLE] == y[SURNAME] and level_of(found[SURNAME]) < Level.INITIAL:
            found[SURNAME], found[MIDDLE] = Level.PART * RARITIES + rarity_of(cells, other, SURNAME), Level.MISSING
        elif x[GIVEN] and y[GIVEN] and len(whole) > len(first) + 1 and shared_start(first, whole) == len(first) > 1:
            if edits(whole[len(first) :], second) == 0:
                found[GIVEN] = Level.EXACT * RARITIES + rarity_of(cells, other, GIVEN)
            elif given == Level.PART and not y[MIDDLE] and edits(whole[len(first) :], second) > 1:
                found[GIVEN] = Level.ANOTHER_NAME * RARITIES + found[GIVEN] % RARITIES
        elif is_conflict(given) and (x[MIDDLE] == y[GIVEN] or nicknames[probe(nicknames, x[MIDDLE] ^ y[GIVEN])]):
            found[GIVEN], found[MIDDLE] = Level.SWAPPED * RARITIES, Level.MISSING


@helper
def _level(cells: Cells, a: int, here: int, b: int, there: int, nicknames: Array, established: int) -> Level:
    x, y = text_of(cells, a, here), text_of(cells, b, there)
    first, second = cells.values[a, here], cells.values[b, there]
    if min(len(x), len(y)) == 1:
        return Level.INITIAL if x[0] == y[0] else Level.OTHER_INITIAL
    if first == second:
        return Level.EXACT
    is_given = here != SURNAME
    if is_given and nicknames[probe(nicknames, first ^ second)]:
        return Level.NICKNAME
    level = _name_spelling(x, y)
    if level < Level.PART and not is_given and _is_turned_round(x, y):
        return Level.SWAPPED
    if is_given and level > Level.DIFFERENT and (_is_feminine_of(x, y) or _is_feminine_of(y, x)):
        return Level.ANOTHER_NAME
    if is_given and level < Level.PART and nicknames[probe(nicknames, first ^ second ^ _SIBLINGS)]:
        return Level.NICKNAMES_OF_ONE_NAME
    if level == Level.ONE_EDIT or level == Level.SOUNDS_ALIKE or level == Level.TWO_EDITS:
        if is_given and strings.spoken(x) == strings.spoken(y):
            return Level.ONE_EDIT
        rarity_x, rarity_y = rarity_of(cells, a, here), rarity_of(cells, b, there)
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
def _is_turned_round(x: Array, y: Array) -> bool:
    """Whether two surnames have changed places."""
    for cut in range(3, len(x) - 2 if len(x) == len(y) else 0):
        if shared_start(x[cut:], y) == len(x) - cut and shared_end(x[:cut], y) == cut:
            return True
    return False


@helper
def _is_feminine_of(x: Array, y: Array) -> bool:
    """Whether one name is the other with a woman's ending, as are Paula, Francesca, Danielle and Josephine."""
    stem = len(y) - (y[-1] == _O)
    if y[-1] == _A or stem < 3 or shared_start(x, y) < stem:
        return False
    return bool(0 < len(x) - stem <= 3 and (x[-1] == _A or (x[-1] == _E and len(y) > 3 and len(x) - stem > 1)))


@helper
def compare_with_emails(
    cells: Cells, a: int, b: int, email: int, nicknames: Array, established: int, found: Array
) -> None:
    """If one record states no name, weigh the other's against what its email spells."""
    is_spelt_a, is_spelt_b = is_marked(cells, a, GIVEN), is_marked(cells, b, GIVEN)
    stated = max(level_of(found[GIVEN]), level_of(found[SURNAME])) * (not (is_spelt_a or is_spelt_b))
    if is_spelt_a or is_spelt_b:
        spelt = a if is_spelt_a else b
        has_one_email = level_of(found[Field.EMAIL]) >= Level.SHARED
        # A mailbox such as sunny.days@ is no name.
        is_name = _is_known_name(cells, spelt, nicknames, established) or level_of(found[SURNAME]) >= Level.INITIAL
        for field in (GIVEN, SURNAME):
            if is_conflict(level_of(found[field])):
                level = Level.NOT_IN_THEIR_EMAIL if has_one_email else Level.EMAIL_NAMES_ANOTHER
                found[field] = level * RARITIES if is_name else 0
    else:
        for nameless, named in ((a, b), (b, a)):
            if cells.values[nameless, email] and not is_marked(cells, nameless, email):
                _look_in_mailbox(cells, nameless, named, email, nicknames, found)
    # Letters that have counted as the name cannot count again, as a likeness between two different emails.
    is_only_in_email = stated < Level.INITIAL <= max(level_of(found[GIVEN]), level_of(found[SURNAME]))
    if is_only_in_email and Level.INITIAL <= level_of(found[Field.EMAIL]) < Level.SHARED:
        found[Field.EMAIL] = Level.BUILT_FROM_THE_NAME * RARITIES


@helper
def _look_in_mailbox(cells: Cells, row: int, named: int, email: int, nicknames: Array, found: Array) -> None:
    """Look for the other record's names in a mailbox that has no dots, where this record lacks them."""
    x, y = cells.values[row], cells.values[named]
    if x[GIVEN] and x[SURNAME]:
        return
    address, given, surname = text_of(cells, row, email), text_of(cells, named, GIVEN), text_of(cells, named, SURNAME)
    mailbox = address[: strings.leading_letters(address)]
    has_one_email = x[email] == y[email]
    most = _OWNER_OF_A_MAILBOX if has_one_email else RARITIES
    rest, has_surname = mailbox, False
    if y[SURNAME] and len(surname) >= _SHORTEST_IN_EMAIL:
        if shared_end(mailbox, surname) == len(surname):
            rest, has_surname = mailbox[: len(mailbox) - len(surname)], True
        elif shared_start(mailbox, surname) == len(surname):
            rest, has_surname = mailbox[len(surname) :], True
        elif len(mailbox) < len(address) and address[len(mailbox)] != _AT:
            has_surname = strings.contains(address[len(mailbox) : strings.position_of(address, _AT)], surname)
    if has_surname and not x[SURNAME]:
        found[SURNAME] = Level.IN_EMAIL * RARITIES + min(rarity_of(cells, named, SURNAME), most)
    if x[GIVEN] or not y[GIVEN] or not len(rest):
        return
    if len(given) >= _SHORTEST_IN_EMAIL and shared_start(rest, given) == len(given):
        found[GIVEN] = Level.IN_EMAIL * RARITIES + min(rarity_of(cells, named, GIVEN), most)
    elif has_surname and rest[0] == given[0]:
        found[GIVEN] = Level.IN_EMAIL * RARITIES + _OWNER_OF_A_MAILBOX
    elif has_surname and not nicknames[probe(nicknames, hash_bytes(rest) ^ y[GIVEN])]:
        found[GIVEN] = RARITIES * (Level.NOT_IN_THEIR_EMAIL if has_one_email else Level.EMAIL_NAMES_ANOTHER)


@helper
def compare_generation_and_gender(x: Array, y: Array, found: Array) -> None:
    one_sided = (x[SUFFIX] == 0) != (y[SUFFIX] == 0)
    found[Field.GENERATION] = RARITIES * (Level.ONE_SIDED if one_sided else equality(x[SUFFIX], y[SUFFIX]))
    gender = equality(x[GENDER], y[GENDER])
    found[Field.GENDER] = RARITIES * gender
    level, rarity = divmod(found[Field.GIVEN_NAME], RARITIES)
    if gender == Level.DIFFERENT and Level.TWO_EDITS <= level < Level.EXACT and level != Level.SWAPPED:
        found[Field.GIVEN_NAME] = Level.ANOTHER_NAME * RARITIES + rarity  # Daniel and Daniela.
