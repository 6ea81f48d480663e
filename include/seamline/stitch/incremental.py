"""Re-stitches only what a day's changes touch, with the result of `resolve` under the same model.

Under a frozen model a pair's odds depend on its two records, and a cluster on its component of links. So it is enough
to find the pairs that the changed records' blocks gain and lose, and to cluster the components that those alter.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from seamline.config.stitch import Stitch
from seamline.stitch.block import Blocks, Rule, candidates, over_cap, rules_for
from seamline.stitch.cluster import cluster
from seamline.stitch.compare import Comparer
from seamline.stitch.compiled import Array, in_parallel
from seamline.stitch.constraints import Constraints, Overrides
from seamline.stitch.giants import without_giants
from seamline.stitch.graph import components
from seamline.stitch.junk import blank_again
from seamline.stitch.links import Links
from seamline.stitch.pairs import is_among, pack, places_among, unpack
from seamline.stitch.records import Records
from seamline.stitch.resolve import Resolution, prepare
from seamline.stitch.roster import NOT_KNOWN, Cleaned, later_rows
from seamline.stitch.score import to_bits

_KEY_BUCKETS = 1 << 20
"""Blocks are picked out by the bucket of their key. One that is picked needlessly gains and loses nothing."""


@dataclass(frozen=True)
class Snapshot:
    """All that a run leaves for the next."""

    cleaned: Cleaned
    junk: pl.DataFrame
    resolution: Resolution


class _Moves(NamedTuple):
    """How the rows of two runs correspond; NOT_KNOWN for those that came, went or changed."""

    earlier_rows: Array
    later_rows: Array

    def forward(self, earlier_pairs: Array) -> tuple[Array, Array]:
        """The pairs whose records both remain, in today's rows, and which of the given pairs they are."""
        pairs = pack(*map(self.later_rows.take, unpack(earlier_pairs)))
        remain = pairs >= 0  # NOT_KNOWN on either side sets the sign.
        return pairs[remain], remain


def update(
    records: Records, junk: pl.DataFrame, earlier_rows: Array, earlier: Snapshot, settings: Stitch, overrides: Overrides
) -> Resolution:
    """`earlier_rows` has each unchanged record's row in the earlier run, whose settings were the same."""
    before = earlier.resolution
    moves = _moves(earlier_rows, junk, earlier)
    compare = prepare(records, before.model.frequencies, settings)
    gained, lost, oversize = _changed_candidates(records, moves, earlier)
    links, relinked = _relink(before.links, moves, gained, lost, compare, before)

    constraints = Constraints(records, overrides, settings.strongest_key == "separation")
    linked = components(len(records), constraints.with_forced(links.pairs))
    is_open = _reopened(linked, relinked, moves, before.components)
    open_links = without_giants(links, constraints, linked)
    open_links = open_links.take(is_open[unpack(open_links.pairs)[0]])
    labels = cluster(
        open_links.strongest_first(), compare, before.model.weights, constraints, to_bits(settings.threshold)
    )
    labels[~is_open] = moves.later_rows[before.labels[moves.earlier_rows[~is_open]]]
    return Resolution(before.model, linked, links, labels, oversize)


def _moves(earlier_rows: Array, junk: pl.DataFrame, earlier: Snapshot) -> _Moves:
    """A record also counts as changed if one of its values has become junk, or has ceased to be."""
    later = later_rows(earlier_rows, len(earlier.cleaned.identities))
    was_junk = pack(later[earlier.junk["row"].to_numpy()], earlier.junk["slot"].to_numpy())
    is_junk = pack(junk["row"].to_numpy(), junk["slot"].to_numpy())
    reopened, _ = unpack(np.setxor1d(was_junk[was_junk >= 0], is_junk, assume_unique=True))
    earlier_rows = earlier_rows.copy()
    earlier_rows[reopened] = NOT_KNOWN
    return _Moves(earlier_rows, later_rows(earlier_rows, len(later)))


def _changed_candidates(records: Records, moves: _Moves, earlier: Snapshot) -> tuple[Array, Array, dict[str, int]]:
    """The pairs of the touched blocks as they are and as they were, and the new counts of oversize blocks."""
    model, oversize = earlier.resolution.model, dict(earlier.resolution.oversize_blocks)
    gone_rows = np.flatnonzero(moves.later_rows == NOT_KNOWN)
    gone = earlier.cleaned.records(records.layout, gone_rows)
    blank_again(gone, earlier.junk, gone_rows)
    model.frequencies.apply(gone)
    came = records.take(np.flatnonzero(moves.earlier_rows == NOT_KNOWN))

    def compare_blocks(rule: Rule) -> tuple[Array, Array]:
        gone_keys, positions = unpack(rule.entries(gone))
        is_touched = np.zeros(_KEY_BUCKETS, np.bool_)
        is_touched[gone_keys % _KEY_BUCKETS] = is_touched[unpack(rule.entries(came))[0] % _KEY_BUCKETS] = True
        entries = rule.entries(records, np.packbits(is_touched, bitorder="little"))
        keys, rows = unpack(entries)
        rows = moves.earlier_rows[rows]
        stayed = pack(keys, rows)[rows != NOT_KNOWN]
        now, then = Blocks(rule, entries), Blocks(rule, np.concatenate([stayed, pack(gone_keys, gone_rows[positions])]))
        cap = model.caps[str(rule)]
        oversize[str(rule)] += over_cap(now.census, cap) - over_cap(then.census, cap)
        return now.pairs(cap), moves.forward(then.pairs(cap))[0]

    now, then = map(
        np.concatenate, zip(*in_parallel(compare_blocks, rules_for(records.layout, model.records)), strict=True)
    )
    return now, then, oversize


def _relink(
    earlier: Links, moves: _Moves, now: Array, then: Array, compare: Comparer, before: Resolution
) -> tuple[Links, Array]:
    """Today's links, and the pairs that have become or ceased to be one."""
    (pairs, gains), (earlier_pairs, losses) = in_parallel(candidates, (now, then))
    kept_pairs, remain = moves.forward(earlier.pairs)
    kept = Links(kept_pairs, earlier.strength[remain], earlier.support[remain])
    places, earlier_places = in_parallel(partial(places_among, ordered=kept.pairs), (pairs, earlier_pairs))
    for place, change in ((places, gains), (earlier_places, -losses)):
        kept.support[place[place >= 0]] += change[place >= 0]

    # A pair that was proposed before and is no link has been scored already.
    is_new = ~is_among(pairs, earlier_pairs) & (places < 0)
    added = Links.among(pairs[is_new], gains[is_new], compare, before.model.weights)
    links = Links.concatenate([kept.take(kept.support > 0), added])
    relinked = np.concatenate([added.pairs, kept.pairs[kept.support == 0]])
    return links.in_order(), relinked


def _reopened(linked: Array, relinked: Array, moves: _Moves, linked_before: Array) -> Array:
    """Whether each row's component has gained or lost a record or a link."""
    lost_a_record = np.zeros(len(linked_before) + 1, np.bool_)
    lost_a_record[linked_before[moves.later_rows == NOT_KNOWN]] = lost_a_record[NOT_KNOWN] = True
    is_disturbed = lost_a_record[np.append(linked_before, NOT_KNOWN)[moves.earlier_rows]]
    is_open = np.zeros(len(linked), np.bool_)
    for rows in (is_disturbed, *unpack(relinked)):
        is_open[linked[rows]] = True
    return np.asarray(is_open[linked])
