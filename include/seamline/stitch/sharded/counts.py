"""Counts values across shards. No one holds all the counts: a shard asks for those of its own values."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array
from seamline.kernels.hashing import NO_VALUE
from seamline.stitch.match.frequencies import (
    COUNTS_SCHEMA,
    Frequencies,
    alternatives,
    compared,
    customer_keys,
    one_row_each,
    sample_of,
    unseen_records,
)
from seamline.stitch.records import Records
from seamline.stitch.sharded.enrol import earlier_files
from seamline.stitch.sharded.exchange import Shard, Stage, each_kind, of_kinds
from seamline.stitch.sharded.junk import records_of
from seamline.stitch.sharded.prepared import portable
from seamline.stitch.snapshot import SnapshotFiles


def afresh() -> list[Stage]:
    """Stages that count the values, and come before `prepare`."""
    return [_propose_firsts, _choose_firsts, _count, _add_up]


def from_snapshot(files: SnapshotFiles, totals: Mapping[str, int], *, pruned: bool) -> list[Stage]:
    """As `afresh`, with the stored model's counts. If `pruned`, those that no shard asks for are dropped."""
    return [partial(_recall, files), partial(_look_up, totals, pruned)]


def prepare(shard: Shard) -> Records:
    """Keeps the `prepared` records."""
    records = records_of(shard)
    shard.notes["totals"] = dict(shard.receive("totals").drop("sender").rows())
    Frequencies.of(shard.notes["totals"], shard.receive("counts")).apply(records)
    shard.keep("prepared", portable(records, shard.kept("packed")["packed"], shard.first_row))
    return records


def _propose_firsts(shard: Shard) -> None:
    keys = customer_keys(records_of(shard))
    rows = np.flatnonzero(one_row_each(keys) & (keys != NO_VALUE)).astype(np.int32)
    shard.send("firsts", pl.DataFrame({"key": keys[rows], "row": rows}), shard.setup.shard_of_hash(keys[rows]))


def _choose_firsts(shard: Shard) -> None:
    proposed = shard.receive("firsts")
    shard.reply("not first", proposed.filter(~one_row_each(proposed["key"].to_numpy())).drop("key"))


def _count(shard: Shard) -> None:
    records = records_of(shard)
    is_counted = one_row_each(customer_keys(records))
    is_counted[shard.receive("not first")["row"].to_numpy()] = False
    asked = _ask(shard, records, is_counted)
    groups = compared(records.layout).values()
    shares = {
        "total": [int(own["count"].sum()) for own in each_kind(asked, len(groups))],
        "sample": pl.Series([sample_of(records, slots[0]) for slots in groups], dtype=pl.List(pl.String)),
    }
    shard.send("shares", pl.DataFrame(shares).with_row_index("kind"), 0)


def _recall(files: SnapshotFiles, shard: Shard) -> None:
    records = records_of(shard)
    _ask(shard, records, np.zeros(len(records), np.bool_))
    stored = pl.concat([COUNTS_SCHEMA.to_frame(), *earlier_files(shard, files, "counts")])
    shard.send("stored", stored, shard.setup.shard_of_hash(stored["value"]))


def _ask(shard: Shard, records: Records, is_counted: Array) -> pl.DataFrame:
    """Send each distinct value, with the number of counted cells that hold it."""

    def distinct(slots: list[int]) -> pl.DataFrame:
        others = alternatives(slots)
        counted = np.concatenate([is_counted] * len(slots) + [np.zeros_like(is_counted)] * len(others))
        cells = pl.DataFrame({"value": records.values(slots + others), "count": counted})
        return cells.filter(pl.col("value") != 0).group_by("value").sum()

    asked = of_kinds(map(distinct, compared(records.layout).values()))
    shard.send("asked", asked, shard.setup.shard_of_hash(asked["value"]))
    return asked


def _add_up(shard: Shard) -> None:
    groups = compared(shard.setup.layout)
    totals = {
        str(slot): int(shares["total"].sum()) + unseen_records(slot, shares["sample"].explode().drop_nulls().to_list())
        for slot, shares in zip(groups, each_kind(shard.receive("shares"), len(groups)), strict=True)
    }
    asked = shard.receive("asked")
    _answer(shard, asked, asked.group_by("kind", "value").agg(pl.sum("count")).filter(pl.col("count") > 1), totals)


def _look_up(totals: Mapping[str, int], pruned: bool, shard: Shard) -> None:
    asked, counts = shard.receive("asked"), shard.receive("stored").drop("sender")
    _answer(shard, asked, counts.join(asked, on=["kind", "value"], how="semi") if pruned else counts, totals)


def _answer(shard: Shard, asked: pl.DataFrame, counts: pl.DataFrame, totals: Mapping[str, int]) -> None:
    """Only the first shard need know the totals."""
    shard.setup.snapshot.write(shard.store, "counts", shard.number, counts)
    shard.reply("counts", asked.drop("count").join(counts, on=["kind", "value"]))
    if shard.number == 0:
        shard.broadcast("totals", pl.DataFrame({"slot": list(totals), "total": list(totals.values())}))
