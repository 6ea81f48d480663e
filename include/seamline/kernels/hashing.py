"""64-bit hashes that are the same on every machine and in every version, and look-ups by them.

Zero is never a hash: it stands for a missing value.
"""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.kernels.compiled import Array, helper, kernel, prefetch, word_at
from seamline.kernels.pairs import distinct, run_bounds
from seamline.kernels.texts import Texts

_FNV_OFFSET = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_ROOMY_TABLE = 100_000
"""A table that fits the processor's cache is kept nearly empty, so that most look-ups end at the first place."""
_LOOK_AHEAD = 16
_WORD = 8
NO_VALUE = np.uint64(0)
Lookup = Callable[[Array], Array]


@helper
def combine(first: np.uint64, second: np.uint64) -> np.uint64:
    mixed = (first ^ (first >> _HALF)) * _GOLDEN_RATIO + second
    mixed = (mixed ^ (mixed >> _HALF)) * _GOLDEN_RATIO
    return (mixed ^ (mixed >> _HALF)) or _GOLDEN_RATIO


@helper
def hash_bytes(text: Array) -> np.uint64:
    state = _FNV_OFFSET
    for position in range(len(text)):
        state = (state ^ np.uint64(text[position])) * _FNV_PRIME
    return combine(state, _FNV_PRIME) if len(text) else NO_VALUE


@helper
def hash_until(text: Array, start: int, separator: int) -> tuple[int, np.uint64]:
    """Where the next separator is, and `hash_bytes` of what comes before it, in one pass."""
    state, end = _FNV_OFFSET, start
    while end < len(text) and text[np.uint64(end)] != separator:
        state = (state ^ np.uint64(text[np.uint64(end)])) * _FNV_PRIME
        end += 1
    return end, combine(state, _FNV_PRIME) if end > start else NO_VALUE


@kernel
def _hash_each(offsets: Array, data: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        hashes[row] = hash_bytes(data[offsets[row] : offsets[row + 1]])


def hash_texts(column: pl.Series | pa.LargeStringArray) -> Array:
    hashes = np.empty(len(column), np.uint64)
    _hash_each(*Texts.of(column), hashes)
    return hashes


def hash_rows(columns: Iterable[pa.ChunkedArray], rows: int) -> Array:
    """One hash for each row of these columns of text. A null counts as the empty text."""
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        start = 0
        for chunk in column.chunks:
            is_valid = pl.Series(chunk.is_valid()).to_numpy()  # Arrow's own conversion would import pandas.
            _mix_in(*Texts.of(chunk.cast(pa.large_string())), is_valid, hashes[start : start + len(chunk)])
            start += len(chunk)
    return hashes


@kernel
def _mix_in(offsets: Array, data: Array, is_valid: Array, hashes: Array) -> None:
    """Fold each text into its row's hash, a word at a time, which is several times as fast as `hash_bytes`."""
    for row in range(len(hashes)):
        start, length = offsets[row], (offsets[row + 1] - offsets[row]) * is_valid[row]
        state = hashes[row] + np.uint64(length)
        # Most values fit two words, and a fixed number of steps is one that the processor can predict.
        state = combine(combine(state, _word(data, start, length)), _word(data, start + _WORD, length - _WORD))
        for position in range(2 * _WORD, length, _WORD):
            state = combine(state, _word(data, start + position, length - position))
        hashes[row] = state


@helper
def _word(data: Array, start: int, length: int) -> np.uint64:
    """Up to eight bytes, as a number."""
    length = min(max(length, 0), _WORD)
    if start + _WORD <= len(data):
        half = np.uint64(4 * length)  # A shift by all 64 bits at once is undefined.
        return word_at(data, start) & ~(~NO_VALUE << half << half)
    word = NO_VALUE
    for position in range(length):
        word |= np.uint64(data[start + position]) << np.uint64(8 * position)
    return word


def spread(numbers: Array) -> Array:
    """A hash of each 64-bit number, and no two the same."""
    return np.asarray(numbers * _GOLDEN_RATIO)


def repeated(hashes: Array, times: int) -> tuple[Array, Array]:
    """The hashes that occur more than this many times, in order, and how often. `hashes` is sorted in place."""
    hashes.sort()
    present = hashes[np.searchsorted(hashes, NO_VALUE, "right") :]
    surplus = present[times:].compress(present[times:] == present[:-times])
    bounds = run_bounds(surplus)
    return surplus[bounds[:-1]], (np.diff(bounds) + times).astype(np.uint32)


@helper
def probe(table: Array, key: np.uint64) -> int:
    """Where an open-addressing table has the key, or else the empty place where it would be."""
    place = _first_place(table, key)
    while min(table[np.uint64(place)] ^ key, table[np.uint64(place)]):  # One branch, which is rarely taken.
        place = (place + 1) & (len(table) - 1)
    return int(place)


@helper
def prefetch_place(table: Array, key: np.uint64) -> None:
    """Start loading the part of the table that `probe` will read for this key."""
    prefetch(table, _WORD * _first_place(table, key))


@helper
def _first_place(table: Array, key: np.uint64) -> int:
    return int(np.int64(key >> _HALF) & (len(table) - 1))


@kernel
def _find(table: Array, keys: Array, insert: bool, places: Array) -> None:
    for row in range(len(keys)):
        prefetch_place(table, keys[min(row + _LOOK_AHEAD, len(keys) - 1)])
        places[row] = probe(table, keys[row])
        if insert:
            table[places[row]] = keys[row]


class HashIndex:
    """A set of hashes that gives each a small number, its place, by which arrays can be indexed."""

    def __init__(self, keys: Array) -> None:
        room = max(len(keys) * 3 // 2, min(8 * len(keys), _ROOMY_TABLE)) + 16
        self.table = np.zeros(1 << room.bit_length(), np.uint64)
        self.places = self._places(keys, insert=True)
        """The place of each key that the index was made from. NO_VALUE has none of its own."""

    def contains(self, keys: Array) -> Array:
        return np.asarray(self.table.take(self._places(keys, insert=False)) != NO_VALUE)

    def firsts(self) -> Array:
        """Marks the first appearance of each key that the index was made from."""
        positions = np.arange(len(self.places), dtype=np.int32)
        first = np.full(len(self.table), len(positions), np.int32)
        np.minimum.at(first, self.places, positions)
        return np.asarray(first.take(self.places) == positions)

    def mapping(self, values: Array, default: float) -> Lookup:
        """Looks keys up in `values`, which is aligned with the keys that the index was made from."""
        by_place = np.full(len(self.table), default, values.dtype)
        by_place[self.places] = values
        return lambda keys: by_place.take(self._places(keys, insert=False))

    def _places(self, keys: Array, *, insert: bool) -> Array:
        places = np.empty(len(keys), np.int32)
        _find(self.table, np.require(keys, np.uint64, ["C", "W"]), insert, places)
        return places


def with_several(keys: Array, values: Array) -> Array:
    """The keys that come with more than one distinct value, in order."""
    index = HashIndex(keys)
    any_value = np.empty(len(index.table), values.dtype)
    any_value[index.places] = values
    return distinct(keys.compress(any_value.take(index.places) != values))
