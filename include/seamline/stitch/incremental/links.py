"""Today's links, from the pairs that the changed records' blocks gain and lose."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seamline.kernels.compiled import Array, in_parallel
from seamline.stitch.block import Blocks, Rule, candidates, over_cap, rules_for
from seamline.stitch.incremental.days import LastRun
from seamline.stitch.incremental.moves import Moves
from seamline.stitch.keys import Keys
from seamline.stitch.layout import Layout
from seamline.stitch.links import Links
from seamline.stitch.pairs import pack, places_among, unpack
from seamline.stitch.roster import NOT_KNOWN


class Proposals(NamedTuple):
    """The pairs of the touched blocks, in today's rows."""

    now: Array
    then: Array
    oversize_blocks: dict[str, int]


def propose(came: Keys, layout: Layout, last: LastRun, moves: Moves) -> Proposals:
    """A block that is taken for touched by chance gains and loses nothing."""
    before = last.snapshot.resolution
    changed, oversize = [came, last.keys.take(moves.gone)], dict(before.oversize_blocks)

    def compare_blocks(rule: Rule) -> tuple[Array, Array]:
        earlier = last.keys.entries(rule, changed)
        entries = np.concatenate([_moved(earlier, moves.later_rows), _moved(came.entries(rule), moves.came)])
        now, then = Blocks(rule, entries), Blocks(rule, earlier)
        cap = before.model.caps[str(rule)]
        oversize[str(rule)] += over_cap(now.census, cap) - over_cap(then.census, cap)
        earlier_pairs = moves.forward(then.pairs(cap))
        return now.pairs(cap), earlier_pairs[earlier_pairs >= 0]

    pairs = in_parallel(compare_blocks, rules_for(layout, before.model.records))
    now, then = map(np.concatenate, zip(*pairs, strict=True))
    return Proposals(now, then, oversize)


def _moved(entries: Array, rows: Array) -> Array:
    keys, earlier_rows = unpack(entries)
    rows = rows.take(earlier_rows)
    return np.asarray(pack(keys, rows)[rows != NOT_KNOWN])


def relink(
    earlier: Links, moves: Moves, proposals: Proposals, score: Callable[[Array, Array], Links]
) -> tuple[Links, Array]:
    """Today's links, and the pairs that have become or ceased to be one. `score` takes pairs and their support."""
    (pairs, gains), (earlier_pairs, losses) = in_parallel(candidates, (proposals.now, proposals.then))
    places = places_among(earlier_pairs, pairs)
    is_again, is_new = places >= 0, np.ones(len(pairs), np.bool_)
    losses[is_again] -= gains[places[is_again]]
    is_new[places[is_again]] = False
    # Most pairs are proposed as often as they were. Those that were proposed at all have been scored already.
    altered = np.concatenate([pairs[is_new], earlier_pairs[losses != 0]])
    changes = np.concatenate([gains[is_new], -losses[losses != 0]])

    places, support = places_among(moves.backward(altered), earlier.pairs), earlier.support.copy()
    support[places[places >= 0]] += changes[places >= 0]
    unscored = np.flatnonzero(places[: np.count_nonzero(is_new)] < 0)
    added = score(altered[unscored], changes[unscored])
    carried = Links(moves.forward(earlier.pairs), earlier.strength, support)
    relinked = np.concatenate([added.pairs, carried.pairs[support == 0]])
    return carried.take((carried.pairs >= 0) & (support > 0)).merged_with(added), relinked
