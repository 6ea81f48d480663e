"""Brings the list of departed records up to date, and gives those that have come back their ids.

The list and the records that have no id meet on the shard of their key's hash.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from seamline.lake import Part
from seamline.lake.parts import read_part
from seamline.stitch.ids.assign import EarlierIds
from seamline.stitch.ids.departed import NO_DEPARTED, Departed, write_departed
from seamline.stitch.ids.merged import follow_merges
from seamline.stitch.sharded.inputs import RETURNING, claim, cleaned_of, share_of
from seamline.stitch.sharded.shard import StitchShard


def send_arrivals(departed: Departed, kind: int, shard: StitchShard) -> None:
    """Send a share of the list, and the records that have no id. `kind` is the claim that `identities` makes."""
    listed = pl.concat([NO_DEPARTED, *map(pl.DataFrame, share_of(shard, departed.parts, NO_DEPARTED.columns))])
    entries = shard.kept("entries")
    rows = entries[claim(kind)].is_null().arg_true() if departed.parts else pl.Series(dtype=pl.UInt32)
    for topic, frame in (("listed", listed), ("arriving", departed.arriving(entries, cleaned_of(shard), rows))):
        shard.send(topic, frame, shard.setup.shard_of_hash(frame["key"].to_numpy().view(np.uint64)))


def find_returning(departed: Departed, merges: Sequence[Part], shard: StitchShard) -> None:
    """Write the shard's part of the new list, and tell each shard which of its records have come back."""
    returning, rest = departed.take_returning(shard.receive("listed").drop("sender"), shard.receive("arriving"))
    if len(returning) and merges:
        merged = pl.concat(pl.DataFrame(batch) for part in merges for batch in read_part(shard.store, part))
        returning = returning.with_columns(follow_merges(merged, returning["person_id"]))
    shard.reply("returning", returning.select("row", "person_id", "sender"))
    gone = shard.kept("gone")
    leaving = departed.leaving(shard.store, gone)
    parts = write_departed(shard.store, shard.setup.snapshot.state_folder, [rest, leaving], shard.number)
    shard.notes |= {"departed": parts, "departures": len(leaving), "erased": len(gone) - len(leaving)}


def claim_ids(kind: int, shard: StitchShard) -> None:
    """Add the ids of the records that have come back to `entries`, with the column RETURNING."""
    if len(returning := shard.receive("returning")):
        entries = shard.kept("entries")
        ids = EarlierIds(entries[claim(kind)], returning["person_id"].clear()).with_returning(returning)
        shard.keep("entries", entries.with_columns(ids.by_row, pl.Series(RETURNING, ids.returning)))
