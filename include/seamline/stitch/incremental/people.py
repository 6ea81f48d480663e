"""Brings what the last run knew of each person up to date."""

from collections.abc import Iterator

import numpy as np

from seamline.kernels.compiled import Array
from seamline.stitch.block import rules_on
from seamline.stitch.incremental.days import LastRun, Shelf
from seamline.stitch.incremental.moves import Moves, Subset, groups_of
from seamline.stitch.keys import Keys
from seamline.stitch.memo import Memo
from seamline.stitch.related import homes
from seamline.stitch.report.quality import CONTACT_KINDS, named_contacts, under_merging
from seamline.stitch.roster import NOT_KNOWN
from seamline.stitch.traits import Traits

_BATCH_ROWS = 500_000


def update_traits(shelf: Shelf, labels: Array, updated: Array, redone: Subset, memo: Memo, moves: Moves) -> Traits:
    rows = redone.rows
    found = Traits.of(shelf.take(rows), redone.positions[labels[rows]], updated[rows])
    seeds = moves.carry(memo.traits.homes, rows, found.homes)
    # A record's date alone can move its person to another household, and a feed may date every record anew.
    redated = np.flatnonzero((memo.updated.take(moves.earlier_rows) != updated) & ~redone.has)
    for some in _people_of(redated, labels):
        seeds[some] = homes(shelf.take(some), np.searchsorted(some, labels[some]).astype(np.int32), updated[some])
    return Traits(
        seeds,
        moves.carry(memo.traits.mixed, rows, found.mixed),
        moves.carry_cells(memo.traits.key_owners, redone, found.key_owners).sort("slot", "row"),
    )


def _people_of(rows: Array, labels: Array) -> Iterator[Array]:
    """All the rows of these rows' people, in batches that divide nobody."""
    if len(rows):
        rows = groups_of(labels, [rows])
        count = len(rows) // _BATCH_ROWS + 1
        batches = labels[rows] % count
        yield from (rows[batches == batch] for batch in range(count))


def update_under_merging(
    shelf: Shelf, earlier_shelf: Shelf, labels: Array, redone: Subset, came: Keys, last: LastRun, moves: Moves
) -> dict[str, int]:
    """Counts, as it is and as it was, among all who share a contact with a record that came, went or changed label."""
    earlier_labels = last.snapshot.resolution.labels
    stayed = moves.earlier_rows[redone.rows]
    stayed = stayed[stayed != NOT_KNOWN]
    moved = stayed[labels[moves.later_rows[stayed]] != moves.later_rows[earlier_labels[stayed]]]
    changed = [came, last.keys.take(moved), last.keys.take(moves.gone)]
    rules = rules_on(shelf.layout, *CONTACT_KINDS)
    earlier_holders = Subset(len(earlier_labels), last.keys.holders(rules, changed)).rows
    holders = moves.subset(earlier_rows=[earlier_holders]).rows
    now, then = _cases(shelf, labels, holders), _cases(earlier_shelf, earlier_labels, earlier_holders)
    return {slot: cases + now[slot] - then[slot] for slot, cases in last.memo.under_merging.items()}


def _cases(shelf: Shelf, labels: Array, rows: Array) -> dict[str, int]:
    return under_merging(shelf.layout, named_contacts(shelf.take(rows), labels[rows]))
