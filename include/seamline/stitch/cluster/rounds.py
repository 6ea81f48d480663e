"""Turns likely pairs into people.

Links only say where to look. Linked records form groups, every pair in a group is compared, and the likeliest
merge is made first. A group is capped, so a huge customer or a chain of weak links takes several rounds, in each of
which a cluster is represented by a few of its records.

Two clusters are judged on the best evidence that any of their pairs has for each field. So a record with only an
email and one with only a phone meet through a third that has both, while a conflict can still block a merge.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seamline.config.sections import Stitch
from seamline.kernels.compiled import Array, helper, in_parallel, kernel, release_memory
from seamline.kernels.pairs import is_among, pack, run_bounds, unpack
from seamline.stitch.cluster.constraints import Constraints, capped_components, components, find_overrides
from seamline.stitch.fields import RARITIES, STEPS_PER_BIT, Field, Level
from seamline.stitch.match.block import pairs_within
from seamline.stitch.match.compare import Comparer
from seamline.stitch.match.model import Links, Weights, WeightTables, odds_of, to_bits
from seamline.stitch.normalise.inputs import CleanedRecords

_LARGEST_GROUP = 96
_REPRESENTATIVES = 16
_BATCH_PAIRS = 60_000
LARGEST_COMPONENT = 250_000
FLOORS = (0, 4 * STEPS_PER_BIT)
"""Among enough records, weak links chain strangers into a component that no task could hold. Such a component keeps
only links of at least the first strength, and any piece of it that is still too large, of the second."""
_DOUBT = 3.0
"""Bits for each doubling of the smaller cluster, up to eight records: among many pairs, some agree by chance."""
_RIVAL_MARGIN = 0.25
_CONFLICT = -6.0
_UNDECIDED = -1.0
_IMPOSSIBLE = -1000.0
FREE, JOINED, FORBIDDEN = range(3)
"""Rulings: what the constraints say of a pair before its evidence is weighed."""


def find_people(
    links: Links, compare: Comparer, weights: Weights, settings: Stitch, cleaned: CleanedRecords
) -> tuple[Array, Array]:
    """Label each row with the first row of its component, and with the first row of its person."""
    overrides = find_overrides(settings, cleaned)
    constraints = Constraints(compare.records, overrides, settings.strongest_key == "separation")
    linked = components(len(compare.records), constraints.with_forced(links.pairs))
    followed = _without_oversized(links, constraints, linked).strongest_first()
    return linked, _cluster(followed, compare, weights, constraints, to_bits(settings.threshold))


def _without_oversized(links: Links, constraints: Constraints, linked: Array) -> Links:
    """The links that clustering follows. `linked` labels their components."""
    for floor in FLOORS:
        sizes = np.bincount(linked)
        if sizes.max(initial=0) <= LARGEST_COMPONENT:
            break
        is_oversized = sizes[linked[unpack(links.pairs)[0]]] > LARGEST_COMPONENT
        links = links.take(~is_oversized | (links.strength >= floor))
        linked = components(len(linked), constraints.with_forced(links.pairs))
    return links


def _cluster(links: Array, compare: Comparer, weights: Weights, constraints: Constraints, threshold: float) -> Array:
    """Label each row with the first row of its person. `links` are pairs of rows, strongest first."""
    (labels, separators), links = constraints.settle(), constraints.allowed(links)
    while len(links := links[np.not_equal(*_ends(links, labels))]):
        rows, bounds, links = _groups(labels, links)
        release_memory()
        one, other = _ends(constraints.overrides.apart, labels)
        apart = np.sort(np.concatenate([pack(one, other), pack(other, one)]))
        judge = _Round(compare, weights, threshold, labels, separators, apart)
        labels = _merge(labels, separators, rows, judge.firsts(rows, bounds))
    return labels


def _groups(labels: Array, links: Array) -> tuple[Array, Array, Array]:
    """This round's rows, the bounds that divide them into groups, and the links that must wait for another round."""
    sizes = np.bincount(labels, minlength=len(labels)).clip(max=_REPRESENTATIVES).astype(np.int32)
    groups = capped_components(sizes, *_ends(links, labels), _LARGEST_GROUP).take(labels)
    is_inside = np.equal(*_ends(links, groups))
    rows = _representatives(labels, links[is_inside])
    groups, rows = unpack(np.sort(pack(groups[rows], rows)))
    return rows, run_bounds(groups), links[~is_inside]


def _ends(pairs: Array, labels: Array) -> tuple[Array, Array]:
    left, right = unpack(pairs)
    return labels.take(left), labels.take(right)


def _representatives(labels: Array, links: Array) -> Array:
    """A few rows of each linked cluster, preferring those that the links touch."""
    is_touched = np.zeros(len(labels), np.bool_)
    for side in unpack(links):
        is_touched[side] = True
    is_linked = np.zeros(len(labels), np.bool_)
    is_linked[labels[is_touched]] = True
    rows = np.flatnonzero(is_linked[labels]).astype(np.int32)
    _, rows = unpack(np.sort(pack(2 * labels[rows] + ~is_touched[rows], rows)))
    clusters, is_kept = labels[rows], np.ones(len(rows), np.bool_)
    is_kept[_REPRESENTATIVES:] = clusters[_REPRESENTATIVES:] != clusters[:-_REPRESENTATIVES]
    return np.asarray(rows[is_kept])


def _merge(labels: Array, separators: Array, rows: Array, firsts: Array) -> Array:
    """The labels once each of `rows` has joined the row at its position in `firsts`. It updates `separators`."""
    old = labels[rows]
    lowest = old.copy()
    np.minimum.at(lowest, firsts, old)
    new = lowest[firsts]
    for column in separators.T:
        np.maximum.at(column, new, column[old])
    renamed = np.arange(len(labels), dtype=np.int32)
    renamed[old] = new
    return np.asarray(renamed[labels])


@dataclass(frozen=True)
class _Round:
    compare: Comparer
    weights: Weights
    threshold: float
    labels: Array
    separators: Array
    apart: Array
    """Pairs of labels, both ways round, in order."""

    def firsts(self, rows: Array, bounds: Array) -> Array:
        """For each of the rows, which `bounds` divide into groups, the position of the first in its new cluster."""
        sizes = np.diff(bounds)
        batches = run_bounds(np.cumsum(sizes * (sizes - 1) // 2) // _BATCH_PAIRS)

        def run(batch: int) -> Array:
            own = bounds[batches[batch] : batches[batch + 1] + 1]
            return np.asarray(own[0] + self._agglomerate(rows[own[0] : own[-1]], own - own[0]))

        return np.concatenate(in_parallel(run, range(len(batches) - 1)))

    def _agglomerate(self, rows: Array, bounds: Array) -> Array:
        left, right = unpack(pairs_within(rows, bounds, _LARGEST_GROUP))
        rulings = self._rulings(self.labels[left], self.labels[right])
        return _cluster_groups(bounds, self.compare(left, right), rulings, self.weights.tables, self.threshold)

    def _rulings(self, left: Array, right: Array) -> Array:
        is_forbidden = is_among(pack(left, right), self.apart)
        for column in self.separators.T:
            one, other = column[left], column[right]
            is_forbidden |= (one != other) & (np.minimum(one, other) > 0)
        return np.select([left == right, is_forbidden], [JOINED, FORBIDDEN], FREE).astype(np.uint8)


class _Clusters(NamedTuple):
    """One group's clusters, each at the position of its first member."""

    evidence: Array
    rulings: Array
    odds: Array
    sizes: Array
    """Zero once a cluster has been merged into another."""


def _cluster_groups(bounds: Array, evidence: Array, rulings: Array, tables: WeightTables, threshold: float) -> Array:
    """For each member of the groups, the position of its cluster's first member.

    `evidence` and `rulings` have each group's pairs in order: (0, 1), (0, 2), … (1, 2), …
    """
    size = np.diff(bounds).max(initial=0)
    square = (size, size)
    pooled = np.empty((*square, evidence.shape[1]), evidence.dtype)
    work = _Clusters(pooled, np.empty(square, rulings.dtype), np.empty(square), np.empty(size, np.int64))
    firsts = np.arange(bounds[-1])
    _agglomerate(bounds, evidence, rulings, tables, threshold, work, firsts)
    return firsts


@kernel
def _agglomerate(
    bounds: Array,
    evidence: Array,
    rulings: Array,
    tables: WeightTables,
    threshold: float,
    work: _Clusters,
    firsts: Array,
) -> None:
    pair = 0
    for group in range(len(bounds) - 1):
        start, count = bounds[group], bounds[group + 1] - bounds[group]
        for a in range(count):
            work.sizes[a] = 1
        for a in range(count):
            for b in range(a + 1, count):
                for field in range(evidence.shape[1]):
                    work.evidence[a, b, field] = evidence[pair, field]
                work.rulings[a, b] = rulings[pair]
                work.odds[a, b] = _judge(work, tables, a, b)
                pair += 1
        while True:
            a, b = _likeliest(work, count, threshold)
            if a == b:
                break
            if not _has_rival(work, tables, count, a, b, threshold):
                _pool(work, tables, count, a, b)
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
def _pool(clusters: _Clusters, tables: WeightTables, count: int, a: int, b: int) -> None:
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
