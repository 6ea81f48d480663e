"""Two 32-bit numbers as one 64-bit number, so that sorting and set operations on pairs are numpy's fastest."""

import numpy as np

from seamline.kernels.compiled import Array


def pack(high: Array, low: Array) -> Array:
    packed = np.left_shift(high, 32, dtype=np.int64)
    packed |= low
    return np.asarray(packed)


def unpack(packed: Array) -> tuple[Array, Array]:
    high = np.right_shift(packed, 32, out=np.empty(len(packed), np.int32), casting="unsafe")
    return high, packed.astype(np.int32)


def run_bounds(ordered: Array) -> Array:
    """Where each run of equal values starts, and lastly where the final one ends."""
    is_bound = np.ones(len(ordered) + 1, np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=is_bound[1:-1])
    return np.flatnonzero(is_bound)


def distinct(values: Array) -> Array:
    """The distinct values, in order. Sorting is faster than `np.unique`'s hashing for this many."""
    ordered = np.sort(values)
    return np.asarray(ordered[run_bounds(ordered)[:-1]])


def mapped(pairs: Array, rows: Array) -> Array:
    """The pairs with each end looked up in `rows`; negative if either is negative there."""
    return pack(*map(rows.take, unpack(pairs)))


def renumbered(pairs: Array, rows: Array) -> Array:
    """The pairs as positions among `rows`, which are in order and include all their ends."""
    return pack(*(np.searchsorted(rows, side) for side in unpack(pairs)))


def places_among(values: Array, ordered: Array) -> Array:
    """Each value's position in `ordered`, or -1."""
    if not len(ordered):
        return np.full(len(values), -1)
    places = np.searchsorted(ordered, values)
    return np.where(ordered.take(places, mode="clip") == values, places, -1)


def is_among(values: Array, ordered: Array) -> Array:
    return places_among(values, ordered) >= 0
