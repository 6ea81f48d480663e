"""64-bit hashes that are the same on every machine and in every version, and look-ups by them.

Zero is never a hash: it stands for a missing value.
"""

import numpy as np
import polars as pl

from seamline.stitch.compiled import Array, helper, kernel
from seamline.stitch.texts import Texts

_FNV_OFFSET = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
NO_VALUE = np.uint64(0)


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


@kernel
def _hash_each(offsets: Array, data: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        hashes[row] = hash_bytes(data[offsets[row] : offsets[row + 1]])


def hash_texts(column: pl.Series) -> Array:
    hashes = np.empty(len(column), np.uint64)
    _hash_each(*Texts.of(column), hashes)
    return hashes


@helper
def probe(table: Array, key: np.uint64) -> int:
    """Where an open-addressing table has the key, or else the empty place where it would be."""
    last = len(table) - 1
    place = np.int64(key >> _HALF) & last
    while table[place] != key and table[place] != NO_VALUE:
        place = (place + 1) & last
    return int(place)


@kernel
def _find(table: Array, keys: Array, insert: bool, places: Array) -> None:
    for row in range(len(keys)):
        places[row] = probe(table, keys[row])
        if insert:
            table[places[row]] = keys[row]


class HashIndex:
    """A set of hashes that gives each a small number, its place, by which arrays can be indexed."""

    def __init__(self, keys: Array) -> None:
        self.table = np.zeros(1 << (len(keys) * 3 // 2 + 16).bit_length(), np.uint64)
        self.places = self._places(keys, insert=True)
        """The place of each key that the index was made from. NO_VALUE has none of its own."""

    def contains(self, keys: Array) -> Array:
        return np.asarray(self.table[self._places(keys, insert=False)] != NO_VALUE)

    def look_up(self, values: Array, keys: Array, default: float) -> Array:
        """For each of `keys`, its entry in `values`, which is aligned with the keys that the index was made from."""
        by_place = np.full(len(self.table), default, values.dtype)
        by_place[self.places] = values
        return np.asarray(by_place[self._places(keys, insert=False)])

    def _places(self, keys: Array, *, insert: bool) -> Array:
        places = np.empty(len(keys), np.int32)
        _find(self.table, np.require(keys, np.uint64, ["C", "W"]), insert, places)
        return places
