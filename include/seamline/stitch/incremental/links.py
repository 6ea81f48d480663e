"""Today's links, from the pairs that the changed records' blocks gain and lose."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seamline.kernels.compiled import Array, in_parallel
from seamline.kernels.pairs import pack, places_among, unpack
from seamline.stitch.incremental.rows import LastRun, RowChanges
from seamline.stitch.layout import RecordLayout
from seamline.stitch.match.block import BlockingKeys, BlockingRule, Blocks, candidates, over_cap, rules_for
from seamline.stitch.match.score import Links
from seamline.stitch.normalise.inputs import NOT_KNOWN


class Proposals(NamedTuple):
    """The pairs that the changed blocks propose today and proposed in the last run, both in today's rows."""

    now: Array
    then: Array
    oversize_blocks: dict[str, int]


def propose(came: BlockingKeys, layout: RecordLayout, last: LastRun, changes: RowChanges) -> Proposals:
    """The pairs of each block that a changed record is or was in. A block that is included by chance does no harm."""
    before = last.snapshot.resolution
    changed, oversize = [came, last.keys.take(changes.gone)], dict(before.oversize_blocks)

    def compare_blocks(rule: BlockingRule) -> tuple[Array, Array]:
        earlier = last.keys.entries(rule, changed)
        entries = np.concatenate([_moved(earlier, changes.later_rows), _moved(came.entries(rule), changes.came)])
        now, then = Blocks(rule, entries), Blocks(rule, earlier)
        cap = before.model.caps[str(rule)]
        oversize[str(rule)] += over_cap(now.census, cap) - over_cap(then.census, cap)
        earlier_pairs = changes.forward(then.pairs(cap))
        return now.pairs(cap), earlier_pairs[earlier_pairs >= 0]

    pairs = in_parallel(compare_blocks, rules_for(layout, before.model.records))
    now, then = map(np.concatenate, zip(*pairs, strict=True))
    return Proposals(now, then, oversize)


def _moved(entries: Array, rows: Array) -> Array:
    keys, earlier_rows = unpack(entries)
    rows = rows.take(earlier_rows)
    return np.asarray(pack(keys, rows)[rows != NOT_KNOWN])


def relink(
    earlier: Links, changes: RowChanges, proposals: Proposals, score: Callable[[Array, Array], Links]
) -> tuple[Links, Array]:
    """Today's links, and the pairs that have become or ceased to be one. `score` takes pairs and their support."""
    (pairs, gains), (earlier_pairs, losses) = in_parallel(candidates, (proposals.now, proposals.then))
    places = places_among(earlier_pairs, pairs)
    is_again, is_new = places >= 0, np.ones(len(pairs), np.bool_)
    losses[is_again] -= gains[places[is_again]]
    is_new[places[is_again]] = False
    # Most pairs are proposed as often as they were. Those that were proposed at all have been scored already.
    altered = np.concatenate([pairs[is_new], earlier_pairs[losses != 0]])
    deltas = np.concatenate([gains[is_new], -losses[losses != 0]])

    places, support = places_among(changes.backward(altered), earlier.pairs), earlier.support.copy()
    support[places[places >= 0]] += deltas[places >= 0]
    unscored = np.flatnonzero(places[: np.count_nonzero(is_new)] < 0)
    added = score(altered[unscored], deltas[unscored])
    carried = Links(changes.forward(earlier.pairs), earlier.strength, support)
    relinked = np.concatenate([added.pairs, carried.pairs[support == 0]])
    return carried.take((carried.pairs >= 0) & (support > 0)).merged_with(added), relinked
