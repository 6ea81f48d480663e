"""64-bit hashes that are the same on every machine and in every version, and look-ups by them.

Zero is never a hash: it stands for a missing value.
"""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.stitch.compiled import Array, helper, kernel
from seamline.stitch.pairs import run_bounds
from seamline.stitch.texts import Texts

_FNV_OFFSET = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_ROOMY_TABLE = 100_000
"""A table that fits the processor's cache is kept nearly empty, so that most look-ups end at the first place."""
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
        hashes *= _GOLDEN_RATIO
        own = np.concatenate([hash_texts(chunk.cast(pa.large_string())) for chunk in column.chunks])
        hashes += own * column.is_valid().to_numpy()
    return hashes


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

    def mapping(self, values: Array, default: float) -> Callable[[Array], Array]:
        """Looks keys up in `values`, which is aligned with the keys that the index was made from."""
        by_place = np.full(len(self.table), default, values.dtype)
        by_place[self.places] = values
        return lambda keys: by_place.take(self._places(keys, insert=False))

    def _places(self, keys: Array, *, insert: bool) -> Array:
        places = np.empty(len(keys), np.int32)
        _find(self.table, np.require(keys, np.uint64, ["C", "W"]), insert, places)
        return places
