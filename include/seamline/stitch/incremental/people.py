"""Brings what the last run knew of each person up to date."""

import numpy as np

from seamline.stitch.block import rules_on
from seamline.stitch.compiled import Array
from seamline.stitch.incremental.days import LastRun, Shelf
from seamline.stitch.incremental.moves import Moves, Subset, groups_of
from seamline.stitch.keys import Keys
from seamline.stitch.memo import Memo
from seamline.stitch.quality import CONTACT_KINDS, named_contacts, under_merging
from seamline.stitch.traits import Traits


def update_traits(shelf: Shelf, labels: Array, updated: Array, redone: Subset, memo: Memo, moves: Moves) -> Traits:
    """A record's date alone can move its person to another household."""
    redated = np.flatnonzero((memo.updated.take(moves.earlier_rows) != updated) & ~redone.has)
    if len(redated):
        redone = moves.subset([redone.rows, groups_of(labels, [redated])])
    rows = redone.rows
    found = Traits.of(shelf.take(rows), redone.positions[labels[rows]], updated[rows])
    return Traits(
        moves.carry(memo.traits.homes, rows, found.homes),
        moves.carry(memo.traits.mixed, rows, found.mixed),
        moves.carry_cells(memo.traits.key_owners, redone, found.key_owners).sort("slot", "row"),
    )


def update_under_merging(
    shelf: Shelf, earlier_shelf: Shelf, labels: Array, keys: Keys, last: LastRun, moves: Moves, moved: Array
) -> dict[str, int]:
    """Counts, as it is and as it was, among all who share a contact with a record that came, went or `moved`."""
    rules = rules_on(shelf.layout, *CONTACT_KINDS)
    holders = moves.subset(keys.holders(rules, [keys.take(moved), last.keys.take(moves.gone)])).rows
    earlier_holders = Subset(len(moves.later_rows), [moves.gone, moves.earlier_rows[holders]]).rows
    earlier_labels = last.snapshot.resolution.labels[earlier_holders]
    now = under_merging(shelf.layout, named_contacts(shelf.take(holders), labels[holders]))
    then = under_merging(shelf.layout, named_contacts(earlier_shelf.take(earlier_holders), earlier_labels))
    return {slot: cases + now[slot] - then[slot] for slot, cases in last.memo.under_merging.items()}
