"""Re-stitches only what a day's changes touch, with the result of a full run under the same model.

Under a frozen model a pair's odds depend on its two records, and a cluster on its component of links. So it is enough
to find the pairs that the changed records' blocks gain and lose, and to cluster the components that those alter. Each
stage finds the rows that it needs by their `Keys`, and carries the last run's results over for the others.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from seamline.kernels.compiled import Array
from seamline.stitch.block import keyed_rules, rules_on
from seamline.stitch.compare import Comparer
from seamline.stitch.incremental.days import LastRun, Shelf
from seamline.stitch.incremental.junk import update_junk, with_junk_changed
from seamline.stitch.incremental.links import propose, relink
from seamline.stitch.incremental.moves import Moves, Subset, groups_of
from seamline.stitch.incremental.people import update_traits, update_under_merging
from seamline.stitch.keys import Keys
from seamline.stitch.links import Links
from seamline.stitch.overrides import find_overrides
from seamline.stitch.pairs import unpack
from seamline.stitch.resolve import Resolution, comparer, find_people
from seamline.stitch.run import Run, Task
from seamline.stitch.score import Weights


def update(task: Task, last: LastRun) -> Run:
    """The last run had the same tags and settings."""
    roster, before = task.roster, last.snapshot.resolution
    moves = Moves(roster.earlier_rows, len(before.labels))
    junk = update_junk(task, last, moves)
    moves = with_junk_changed(moves, last.snapshot.junk, junk.cells)
    shelf = Shelf(roster.cleaned, junk.cells, task.layout, before.model.frequencies.applier())
    came = shelf.take(moves.came)
    keys = Keys.of(came, keyed_rules(task.layout, before.model.records))
    columns = zip(last.keys.columns, keys.columns, strict=True)
    task.keep_keys(keys.rules, (moves.carry(earlier, moves.came, own) for earlier, own in columns))

    compare, weights = comparer(came, before.model.frequencies, task.settings), before.model.weights
    proposals = propose(keys, task.layout, last, moves)
    links, relinked = relink(before.links, moves, proposals, partial(_score, shelf, compare, weights))
    redone = _reopened(task, last, moves, relinked, keys)
    rows, compare = redone.rows, replace(compare, records=shelf.take(redone.rows))
    overrides, _ = find_overrides(task.settings, roster.cleaned.take(rows))
    own_components, own_labels = find_people(_within(links, redone), compare, weights, task.settings, overrides)
    components = moves.carry(moves.later_rows.take(before.components), rows, rows[own_components])
    labels = moves.carry(moves.later_rows.take(before.labels), rows, rows[own_labels])

    earlier_shelf = replace(shelf, cleaned=last.snapshot.cleaned, junk=last.snapshot.junk)
    return Run(
        junk,
        Resolution(before.model, components, links, labels, proposals.oversize_blocks),
        rows,
        partial(update_traits, shelf, labels, roster.updated, redone, last.memo, moves),
        partial(update_under_merging, shelf, earlier_shelf, labels, redone, keys, last, moves),
    )


def _score(shelf: Shelf, compare: Comparer, weights: Weights, pairs: Array, support: Array) -> Links:
    ends = Subset(len(shelf.cleaned.identities), unpack(pairs))
    links = Links.among(ends.inward(pairs), support, replace(compare, records=shelf.take(ends.rows)), weights)
    return links._replace(pairs=ends.outward(links.pairs))


def _within(links: Links, components: Subset) -> Links:
    own = links.take(np.flatnonzero(components.has.take(unpack(links.pairs)[0])))
    return own._replace(pairs=components.inward(own.pairs))


def _reopened(task: Task, last: LastRun, moves: Moves, relinked: Array, came: Keys) -> Subset:
    """The records that came, and the earlier components that have gained or lost a record, a link or a key."""
    forced = find_overrides(task.settings, task.roster.cleaned)[0].same
    forced = forced[moves.backward(forced) < 0]
    tied = [moves.earlier_rows[rows] for rows in (*unpack(relinked), *unpack(forced))]
    tied += last.keys.holders(rules_on(task.layout, "fk"), [came])
    return moves.subset(earlier_rows=[groups_of(last.snapshot.resolution.components, [moves.gone, *tied])])
