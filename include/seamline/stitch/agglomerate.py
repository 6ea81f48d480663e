"""Clusters small groups of records in which every pair has been compared, likeliest merge first.

Two clusters are judged on the best evidence that any of their pairs has for each field. So a record with only an
email and one with only a phone meet through a third that has both, while a conflict can still block a merge.
"""

from typing import NamedTuple

import numpy as np

from seamline.kernels.compiled import Array, helper, kernel
from seamline.stitch.levels import RARITIES, Field, Level
from seamline.stitch.score import Scales, odds_of

_DOUBT = 3.0
"""Bits for each doubling of the smaller cluster, up to eight records: among many pairs, some agree by chance."""
_RIVAL_MARGIN = 0.25
_CONFLICT = -6.0
_UNDECIDED = -1.0
_IMPOSSIBLE = -1000.0

FREE, JOINED, FORBIDDEN = range(3)
"""What is known of a pair before its evidence is weighed."""


class _Board(NamedTuple):
    """One group's clusters, each at the position of its first member."""

    evidence: Array
    bonds: Array
    odds: Array
    sizes: Array
    """Zero once a cluster has been merged into another."""


def agglomerate(bounds: Array, evidence: Array, bonds: Array, scales: Scales, threshold: float) -> Array:
    """For each member of the groups, the position of its cluster's first member.

    `evidence` and `bonds` have each group's pairs in order: (0, 1), (0, 2), … (1, 2), …
    """
    size = np.diff(bounds).max(initial=0)
    square = (size, size)
    pooled = np.empty((*square, evidence.shape[1]), evidence.dtype)
    board = _Board(pooled, np.empty(square, bonds.dtype), np.empty(square), np.empty(size, np.int64))
    firsts = np.arange(bounds[-1])
    _agglomerate(bounds, evidence, bonds, scales, threshold, board, firsts)
    return firsts


@kernel
def _agglomerate(
    bounds: Array, evidence: Array, bonds: Array, scales: Scales, threshold: float, board: _Board, firsts: Array
) -> None:
    pair = 0
    for group in range(len(bounds) - 1):
        start, count = bounds[group], bounds[group + 1] - bounds[group]
        for a in range(count):
            board.sizes[a] = 1
        for a in range(count):
            for b in range(a + 1, count):
                for field in range(evidence.shape[1]):
                    board.evidence[a, b, field] = evidence[pair, field]
                board.bonds[a, b] = bonds[pair]
                board.odds[a, b] = _judge(board, scales, a, b)
                pair += 1
        while True:
            a, b = _likeliest(board, count, threshold)
            if a == b:
                break
            if not _has_rival(board, scales, count, a, b, threshold):
                _merge(board, scales, count, a, b)
                firsts[start + b] = start + a
        for member in range(start, start + count):
            firsts[member] = firsts[firsts[member]]


@helper
def _judge(board: _Board, scales: Scales, a: int, b: int) -> float:
    if board.bonds[a, b] != FREE:
        return _IMPOSSIBLE if board.bonds[a, b] == FORBIDDEN else -_IMPOSSIBLE
    smaller = min(board.sizes[a], board.sizes[b], 8)
    return odds_of(scales, board.evidence[a, b], _DOUBT * np.log2(smaller) if smaller > 1 else 0.0)


@helper
def _likeliest(board: _Board, count: int, threshold: float) -> tuple[int, int]:
    best, first, second = threshold, 0, 0
    for a in range(count):
        for b in range(a + 1, count if board.sizes[a] else 0):
            if board.sizes[b] and board.odds[a, b] > best:
                best, first, second = board.odds[a, b], a, b
    return first, second


@helper
def _has_rival(board: _Board, scales: Scales, count: int, a: int, b: int, threshold: float) -> bool:
    """Whether one of the two fits somebody else about as well, as J. Smith fits both John and Jane.

    If so, neither merge is made, unless further evidence comes.
    """
    odds, found = board.odds[a, b], False
    for rival in range(count if board.bonds[a, b] == FREE else 0):
        if not board.sizes[rival] or rival in (a, b):
            continue
        for torn, suitor in ((a, b), (b, a)):
            fit, clash = (min(torn, rival), max(torn, rival)), (min(suitor, rival), max(suitor, rival))
            if board.odds[fit] > odds - _RIVAL_MARGIN and _conflict(board, scales, clash[0], clash[1]):
                board.odds[fit] = board.odds[a, b] = threshold + _UNDECIDED
                found = True
    return found


@helper
def _conflict(board: _Board, scales: Scales, a: int, b: int) -> bool:
    """Whether two clusters are told apart by something that one person's records almost never differ in."""
    worst = 0.0
    for field in range(Field.EMAIL.value):
        worst = min(worst, scales.bits[field, board.evidence[a, b, field], 0])
    return bool(board.bonds[a, b] == FORBIDDEN or (worst < _CONFLICT and board.odds[a, b] < 0))


@helper
def _merge(board: _Board, scales: Scales, count: int, a: int, b: int) -> None:
    board.sizes[a] += board.sizes[b]
    board.sizes[b] = 0
    for other in range(count):
        if other == a or not board.sizes[other]:
            continue
        kept, gone = (min(a, other), max(a, other)), (min(b, other), max(b, other))
        pooled, further = board.evidence[kept], board.evidence[gone]
        for field in range(len(pooled)):
            if _worth(scales, field, further[field]) > _worth(scales, field, pooled[field]):
                pooled[field] = further[field]
        board.bonds[kept] = max(board.bonds[kept], board.bonds[gone])
        board.odds[kept] = _judge(board, scales, kept[0], kept[1])


@helper
def _worth(scales: Scales, field: int, evidence: int) -> float:
    """Any comparison beats none, and one of whole names, even a conflict, beats one of an initial."""
    level = evidence // RARITIES
    if level == Level.MISSING:
        return _IMPOSSIBLE
    is_initial = level in (Level.INITIAL.value, Level.OTHER_INITIAL.value)
    return float(scales.bits[field, evidence, 0]) + is_initial * _IMPOSSIBLE / 2
