"""Measures of texts as bytes, for kernels. An edit inserts, deletes or replaces a character, or swaps neighbours."""

import numpy as np

from seamline.kernels.compiled import Array, helper

MANY_EDITS = 3
_ZERO, _NINE = ord("0"), ord("9")
_A, _Z = ord("a"), ord("z")
_SOUND_GROUPS = ("bp", "fvw", "ckq", "gj", "sxz", "dt", "l", "m", "n", "r")
_SOUNDS = np.zeros(256, np.int64)
for _sound, _letters in enumerate(_SOUND_GROUPS, 1):
    _SOUNDS[list(_letters.encode())] = _sound
_SPOKEN = np.frombuffer(bytes.maketrans(b"cqvyz", b"kkfis"), np.uint8).astype(np.uint64)
_F, _H, _P = map(ord, "fhp")


@helper
def shared_start(a: Array, b: Array) -> int:
    length = 0
    while length < len(a) and length < len(b) and a[length] == b[length]:
        length += 1
    return length


@helper
def shared_end(a: Array, b: Array) -> int:
    length = 0
    while length < len(a) and length < len(b) and a[len(a) - 1 - length] == b[len(b) - 1 - length]:
        length += 1
    return length


@helper
def edits(a: Array, b: Array) -> int:
    """How many edits turn one text into the other: 0, 1, 2 or MANY_EDITS."""
    if abs(len(a) - len(b)) >= MANY_EDITS:
        return MANY_EDITS
    start = shared_start(a, b)
    a, b = a[start:], b[start:]
    end = shared_end(a, b)
    a, b = a[: len(a) - end], b[: len(b) - end]
    longest = max(len(a), len(b))
    if longest < 2:
        return longest
    if len(a) == len(b) == 2 and a[0] == b[1] and a[1] == b[0]:
        return 1
    return 2 if longest == 2 or _differ_only_at_the_ends(a, b) else MANY_EDITS


@helper
def _differ_only_at_the_ends(a: Array, b: Array) -> bool:
    """Whether one edit at each end makes the texts equal."""
    # An edit shifts what follows it by at most one place, and this rules out most texts at a glance.
    if min(len(a), len(b)) > 4 and a[2] != b[1] and a[2] != b[2] and a[2] != b[3]:
        return False
    both_have_two = len(a) > 1 and len(b) > 1
    swap_first = both_have_two and a[0] == b[1] and a[1] == b[0]
    swap_last = both_have_two and a[-1] == b[-2] and a[-2] == b[-1]
    taken = ((1, 1), (1, 0), (0, 1), (2, 2))
    for first in range(3 + swap_first):
        for last in range(3 + swap_last):
            start_a, start_b = taken[first]
            length = len(a) - start_a - taken[last][0]
            if 0 <= length == len(b) - start_b - taken[last][1] and shared_start(a[start_a:], b[start_b:]) >= length:
                return True
    return False


@helper
def overlap(a: Array, b: Array) -> float:
    """Roughly the share of the texts' pairs of neighbouring characters that both have, in any order."""
    pairs_a, pairs_b = _pairs(a), _pairs(b)
    return _count_bits(pairs_a & pairs_b) / max(_count_bits(pairs_a | pairs_b), 1)


@helper
def _pairs(text: Array) -> int:
    bits = 0
    for position in range(1, len(text)):
        bits |= 1 << ((text[position - 1] * 37 + text[position] * 11) & 63)
    return bits


@helper
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@helper
def sound(name: Array) -> int:
    """The name's consonant sounds, a hexadecimal digit each, which spellings and transliterations mostly share."""
    code = previous = 0
    for position in range(len(name)):
        current = _SOUNDS[name[position]]
        if current and current != previous:
            code = code << 4 | current
        previous = current
    return code


@helper
def spoken(name: Array) -> np.uint64:
    """A hash that the spellings of one spoken name share, as do Eric and Erik, or Steven and Stephen. Vowels count."""
    code = previous = np.uint64(0)
    for position in range(len(name)):
        is_ph = name[position] == _P and position + 1 < len(name) and name[position + 1] == _H
        current = _SPOKEN[_F if is_ph else name[position]]
        if current != previous and (name[position] != _H or position == 0):
            code, previous = code * np.uint64(257) + current, current
    return code


@helper
def leading_digits(text: Array) -> int:
    length = 0
    while length < len(text) and _ZERO <= text[length] <= _NINE:
        length += 1
    return length


@helper
def leading_letters(text: Array) -> int:
    length = 0
    while length < len(text) and _A <= text[length] <= _Z:
        length += 1
    return length


@helper
def trailing_digits(text: Array) -> int:
    length = 0
    while length < len(text) and _ZERO <= text[len(text) - 1 - length] <= _NINE:
        length += 1
    return length


@helper
def position_of(text: Array, char: int) -> int:
    """Where the character first is, or else the text's length."""
    length = 0
    while length < len(text) and text[length] != char:
        length += 1
    return length


@helper
def contains(text: Array, part: Array) -> bool:
    for start in range(len(text) - len(part) + 1):  # noqa: SIM110 (numba has no generators)
        if shared_start(text[start:], part) == len(part):
            return True
    return False
