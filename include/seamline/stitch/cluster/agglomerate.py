"""Clusters small groups of records in which every pair has been compared, likeliest merge first.

Two clusters are judged on the best evidence that any of their pairs has for each field. So a record with only an
email and one with only a phone meet through a third that has both, while a conflict can still block a merge.
"""

from typing import NamedTuple

import numpy as np

from seamline.kernels.compiled import Array, helper, kernel
from seamline.stitch.fields import Field
from seamline.stitch.levels import RARITIES, Level
from seamline.stitch.match.score import WeightTables, odds_of

_DOUBT = 3.0
"""Bits for each doubling of the smaller cluster, up to eight records: among many pairs, some agree by chance."""
_RIVAL_MARGIN = 0.25
_CONFLICT = -6.0
_UNDECIDED = -1.0
_IMPOSSIBLE = -1000.0

FREE, JOINED, FORBIDDEN = range(3)
"""Rulings: what the constraints say of a pair before its evidence is weighed."""


class _Clusters(NamedTuple):
    """One group's clusters, each at the position of its first member."""

    evidence: Array
    rulings: Array
    odds: Array
    sizes: Array
    """Zero once a cluster has been merged into another."""


def agglomerate(bounds: Array, evidence: Array, rulings: Array, tables: WeightTables, threshold: float) -> Array:
    """For each member of the groups, the position of its cluster's first member.

    `evidence` and `rulings` have each group's pairs in order: (0, 1), (0, 2), … (1, 2), …
    """
    size = np.diff(bounds).max(initial=0)
    square = (size, size)
    pooled = np.empty((*square, evidence.shape[1]), evidence.dtype)
    clusters = _Clusters(pooled, np.empty(square, rulings.dtype), np.empty(square), np.empty(size, np.int64))
    firsts = np.arange(bounds[-1])
    _agglomerate(bounds, evidence, rulings, tables, threshold, clusters, firsts)
    return firsts


@kernel
def _agglomerate(
    bounds: Array,
    evidence: Array,
    rulings: Array,
    tables: WeightTables,
    threshold: float,
    clusters: _Clusters,
    firsts: Array,
) -> None:
    pair = 0
    for group in range(len(bounds) - 1):
        start, count = bounds[group], bounds[group + 1] - bounds[group]
        for a in range(count):
            clusters.sizes[a] = 1
        for a in range(count):
            for b in range(a + 1, count):
                for field in range(evidence.shape[1]):
                    clusters.evidence[a, b, field] = evidence[pair, field]
                clusters.rulings[a, b] = rulings[pair]
                clusters.odds[a, b] = _judge(clusters, tables, a, b)
                pair += 1
        while True:
            a, b = _likeliest(clusters, count, threshold)
            if a == b:
                break
            if not _has_rival(clusters, tables, count, a, b, threshold):
                _merge(clusters, tables, count, a, b)
                firsts[start + b] = start + a
        for member in range(start, start + count):
            firsts[member] = firsts[firsts[member]]


@helper
def _judge(clusters: _Clusters, tables: WeightTables, a: int, b: int) -> float:
    if clusters.rulings[a, b] != FREE:
        return _IMPOSSIBLE if clusters.rulings[a, b] == FORBIDDEN else -_IMPOSSIBLE
    smaller = min(clusters.sizes[a], clusters.sizes[b], 8)
    return odds_of(tables, clusters.evidence[a, b], _DOUBT * np.log2(smaller) if smaller > 1 else 0.0)


@helper
def _likeliest(clusters: _Clusters, count: int, threshold: float) -> tuple[int, int]:
    best, first, second = threshold, 0, 0
    for a in range(count):
        for b in range(a + 1, count if clusters.sizes[a] else 0):
            if clusters.sizes[b] and clusters.odds[a, b] > best:
                best, first, second = clusters.odds[a, b], a, b
    return first, second


@helper
def _has_rival(clusters: _Clusters, tables: WeightTables, count: int, a: int, b: int, threshold: float) -> bool:
    """Whether one of the two fits somebody else about as well, as J. Smith fits both John and Jane.

    If so, neither merge is made, unless further evidence comes.
    """
    odds, found = clusters.odds[a, b], False
    for rival in range(count if clusters.rulings[a, b] == FREE else 0):
        if not clusters.sizes[rival] or rival in (a, b):
            continue
        for torn, suitor in ((a, b), (b, a)):
            fit, clash = (min(torn, rival), max(torn, rival)), (min(suitor, rival), max(suitor, rival))
            if clusters.odds[fit] > odds - _RIVAL_MARGIN and _conflict(clusters, tables, clash[0], clash[1]):
                clusters.odds[fit] = clusters.odds[a, b] = threshold + _UNDECIDED
                found = True
    return found


@helper
def _conflict(clusters: _Clusters, tables: WeightTables, a: int, b: int) -> bool:
    """Whether two clusters are told apart by something that one person's records almost never differ in."""
    worst = 0.0
    for field in range(Field.EMAIL.value):
        worst = min(worst, tables.bits[field, clusters.evidence[a, b, field], 0])
    return bool(clusters.rulings[a, b] == FORBIDDEN or (worst < _CONFLICT and clusters.odds[a, b] < 0))


@helper
def _merge(clusters: _Clusters, tables: WeightTables, count: int, a: int, b: int) -> None:
    clusters.sizes[a] += clusters.sizes[b]
    clusters.sizes[b] = 0
    for other in range(count):
        if other == a or not clusters.sizes[other]:
            continue
        kept, gone = (min(a, other), max(a, other)), (min(b, other), max(b, other))
        pooled, further = clusters.evidence[kept], clusters.evidence[gone]
        for field in range(len(pooled)):
            if _worth(tables, field, further[field]) > _worth(tables, field, pooled[field]):
                pooled[field] = further[field]
        clusters.rulings[kept] = max(clusters.rulings[kept], clusters.rulings[gone])
        clusters.odds[kept] = _judge(clusters, tables, kept[0], kept[1])


@helper
def _worth(tables: WeightTables, field: int, evidence: int) -> float:
    """A rank for one field's evidence. Any comparison beats none, and even a conflict of names beats an initial."""
    level = evidence // RARITIES
    if level == Level.MISSING:
        return _IMPOSSIBLE
    is_initial = level in (Level.INITIAL.value, Level.OTHER_INITIAL.value)
    return float(tables.bits[field, evidence, 0]) + is_initial * _IMPOSSIBLE / 2
