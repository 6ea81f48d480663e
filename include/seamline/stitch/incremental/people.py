"""Brings what the last run knew of each person up to date."""

import numpy as np

from seamline.stitch.block import rules_on
from seamline.stitch.compiled import Array
from seamline.stitch.incremental.days import LastRun, Shelf
from seamline.stitch.incremental.moves import Moves, Subset, groups_of
from seamline.stitch.keys import Keys
from seamline.stitch.memo import Memo
from seamline.stitch.quality import CONTACT_KINDS, named_contacts, under_merging
from seamline.stitch.resolve import Resolution
from seamline.stitch.roster import NOT_KNOWN
from seamline.stitch.traits import Traits


def update_traits(shelf: Shelf, today: Resolution, updated: Array, redone: Subset, memo: Memo, moves: Moves) -> Traits:
    """A record's date alone can move its person to another household."""
    redated = np.flatnonzero((memo.updated.take(moves.earlier_rows) != updated) & ~redone.has)
    if len(redated):
        # Whole components, since a key that two people hold would seem to belong to the one that was taken.
        redone = moves.subset([redone.rows, groups_of(today.components, [redated])])
    rows = redone.rows
    found = Traits.of(shelf.take(rows), redone.positions[today.labels[rows]], updated[rows])
    return Traits(
        moves.carry(memo.traits.homes, rows, found.homes),
        moves.carry(memo.traits.mixed, rows, found.mixed),
        moves.carry_cells(memo.traits.key_owners, redone, found.key_owners).sort("slot", "row"),
    )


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
