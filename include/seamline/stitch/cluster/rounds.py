"""Turns likely pairs into people.

Links only say where to look. Linked records form groups, every pair in a group is compared, and the likeliest
merge is made first. A group is capped, so a huge customer or a chain of weak links takes several rounds, in each of
which a cluster is represented by a few of its records.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from seamline.config.sections import Stitch
from seamline.kernels.compiled import Array, in_parallel, release_memory
from seamline.kernels.pairs import is_among, pack, run_bounds, unpack
from seamline.stitch.cluster.constraints import (
    Constraints,
    capped_components,
    components,
    find_overrides,
    refuse_conflicts,
)
from seamline.stitch.cluster.merging import CLOSE, FORBIDDEN, FREE, JOINED, SPLIT, merge_groups
from seamline.stitch.cluster.reasons import DECISIONS, Clustering, account_for
from seamline.stitch.fields import STEPS_PER_BIT
from seamline.stitch.match.block import pairs_within
from seamline.stitch.match.compare import Comparer
from seamline.stitch.match.model import Links, Weights, to_bits
from seamline.stitch.normalise.inputs import CleanedRecords

_LARGEST_GROUP = 96
_REPRESENTATIVES = 16
_BATCH_PAIRS = 60_000
LARGEST_COMPONENT = 250_000
FLOORS = (0, 4 * STEPS_PER_BIT)
"""Among enough records, weak links chain strangers into a component that no task could hold. Such a component keeps
only links of at least the first strength, and any piece of it that is still too large, of the second."""


def find_people(
    links: Links, compare: Comparer, weights: Weights, settings: Stitch, cleaned: CleanedRecords
) -> Clustering:
    refuse_conflicts(settings, cleaned)
    overrides = find_overrides(settings, cleaned)
    constraints = Constraints(compare.records, overrides, settings.strongest_key == "separation")
    linked = components(len(compare.records), constraints.with_forced(links.pairs))
    followed = _without_oversized(links, constraints, linked).strongest_first()
    forced, separators = constraints.settle()
    labels, decided = forced, [DECISIONS.to_frame()]
    while len(followed := followed[np.not_equal(*_ends(followed, labels))]):
        rows, bounds, followed = _groups(labels, followed)
        release_memory()
        one, other = _ends(overrides.apart, labels)
        apart = np.sort(np.concatenate([pack(one, other), pack(other, one)]))
        judge = _Round(compare, weights, to_bits(settings.threshold), labels, separators, apart, overrides.alone)
        firsts, decisions = judge.run(rows, bounds)
        labels = _merge(labels, separators, rows, firsts)
        decided += decisions
    return account_for(linked, labels, forced, np.concatenate(unpack(overrides.same)), pl.concat(decided))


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
    alone: Array
    """The rows that stand alone, in order. Each is its own label."""

    def run(self, rows: Array, bounds: Array) -> tuple[Array, list[pl.DataFrame]]:
        """For each of the rows, which `bounds` divide into groups, the position of the first in its new cluster; and
        the decisions.
        """
        sizes = np.diff(bounds)
        batches = run_bounds(np.cumsum(sizes * (sizes - 1) // 2) // _BATCH_PAIRS)

        def run(batch: int) -> tuple[Array, pl.DataFrame]:
            own = bounds[batches[batch] : batches[batch + 1] + 1]
            firsts, decided = self._merge(rows[own[0] : own[-1]], own - own[0])
            return own[0] + firsts, decided

        firsts, decided = zip(*in_parallel(run, range(len(batches) - 1)), strict=True)
        return np.concatenate(firsts), list(decided)

    def _merge(self, rows: Array, bounds: Array) -> tuple[Array, pl.DataFrame]:
        left, right = unpack(pairs_within(rows, bounds, _LARGEST_GROUP))
        rulings = self._rulings(self.labels[left], self.labels[right])
        firsts, (steps, odds, reasons) = merge_groups(
            bounds, self.compare(left, right), rulings, self.weights.tables, self.threshold
        )
        pairs = np.flatnonzero(steps)
        pairs = pairs[np.argsort(steps[pairs], kind="stable")]
        return firsts, pl.DataFrame(
            [left[pairs], right[pairs], odds[pairs], reasons[pairs], steps[pairs] != CLOSE], DECISIONS
        )

    def _rulings(self, left: Array, right: Array) -> Array:
        is_split, is_forbidden = is_among(pack(left, right), self.apart), np.zeros(len(left), np.bool_)
        if len(self.alone):
            is_split |= is_among(left, self.alone) | is_among(right, self.alone)
        for column in self.separators.T:
            one, other = column[left], column[right]
            is_forbidden |= (one != other) & (np.minimum(one, other) > 0)
        return np.select([left == right, is_forbidden, is_split], [JOINED, FORBIDDEN, SPLIT], FREE).astype(np.uint8)
