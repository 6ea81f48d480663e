"""Joins rows along edges. A set of rows is labelled by its first row."""

import numpy as np

from seamline.kernels.compiled import Array, helper, kernel
from seamline.kernels.pairs import unpack


def components(rows: int, edges: Array) -> Array:
    return capped_components(np.ones(rows, np.int32), *unpack(edges), rows)


def capped_components(sizes: Array, left: Array, right: Array, cap: int) -> Array:
    """Follow the edges in order, skipping any that would make a component larger than the cap."""
    labels = np.arange(len(sizes), dtype=np.int32)
    _connect(labels, sizes.astype(np.int32), left, right, cap)
    return labels


def join_unless_separate(labels: Array, edges: Array, separators: Array, binding: int, apart: Array) -> None:
    """Follow the edges in order, skipping any that would join an `apart` pair or differing binding separators.

    The first `binding` columns of `separators` bind. A set's separators are kept in its first row.
    """
    left, right = unpack(apart)
    is_watched = np.zeros(len(labels), np.bool_)
    is_watched[labels[left]] = is_watched[labels[right]] = True
    _join(labels, *unpack(edges), separators, binding, is_watched, left, right)


@helper
def _root(labels: Array, row: int) -> int:
    while labels[row] != row:
        labels[row] = labels[labels[row]]
        row = labels[row]
    return row


@helper
def _flatten(labels: Array) -> None:
    for row in range(len(labels)):
        labels[row] = labels[labels[row]]


@kernel
def _connect(labels: Array, sizes: Array, left: Array, right: Array, cap: int) -> None:
    for edge in range(len(left)):
        a, b = _root(labels, left[edge]), _root(labels, right[edge])
        if a != b and sizes[a] + sizes[b] <= cap:
            labels[max(a, b)] = min(a, b)
            sizes[min(a, b)] = sizes[a] + sizes[b]
    _flatten(labels)


@kernel
def _join(
    labels: Array, left: Array, right: Array, separators: Array, binding: int, watched: Array, one: Array, other: Array
) -> None:
    for edge in range(len(left)):
        a, b = _root(labels, left[edge]), _root(labels, right[edge])
        a, b = min(a, b), max(a, b)
        refused = a == b
        for column in range(binding):
            refused |= (
                separators[a, column] != separators[b, column] and min(separators[a, column], separators[b, column]) > 0
            )
        for pair in range(len(one) if watched[a] and watched[b] else 0):
            x, y = _root(labels, one[pair]), _root(labels, other[pair])
            refused |= min(x, y) == a and max(x, y) == b
        if refused:
            continue
        labels[b] = a
        watched[a] |= watched[b]
        for column in range(separators.shape[1]):
            kept, joined = separators[a, column], separators[b, column]
            # A set with two values gets one that no other has, so that it conflicts with them all.
            separators[a, column] = np.uint64(a + 1) if kept and joined and kept != joined else max(kept, joined)
    _flatten(labels)
