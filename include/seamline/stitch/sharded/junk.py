"""Finds over-shared values. Each value is judged by the shard of its hash, on the counts that every shard sends."""

import numpy as np
import polars as pl

from seamline.kernels.texts import Texts
from seamline.stitch.normalise.junk import (
    birthdates,
    blank_again,
    holders,
    remove_evident_junk,
    remove_values,
    shareable,
    shared_values,
    spikes,
    widely_held,
)
from seamline.stitch.records import Records
from seamline.stitch.sharded.exchange import Shard, each_kind, of_kinds


def records_of(shard: Shard, junk: str | None = "junk") -> Records:
    """The shard's records, without the junk that was kept under this name."""
    records = Records.index(Texts.of(shard.kept("packed")["packed"]), shard.setup.layout)
    if junk:
        blank_again(records, shard.kept(junk), np.arange(len(records)))
    return records


def declare(shard: Shard) -> None:
    setup, records = shard.setup, records_of(shard, junk=None)
    shard.keep("evident", remove_evident_junk(records, setup.settings.blocklist, setup.country))

    def held_in(slots: list[int]) -> pl.DataFrame:
        values = shared_values(records, slots)
        return holders(records, slots, values, np.flatnonzero(values))

    held = of_kinds(map(held_in, shareable(setup.layout).values()))
    shard.send("holders", held, setup.shard_of_hash(held["value"]))
    dates = birthdates(records)
    shard.send("birthdates", dates, setup.shard_of_hash(dates["value"]))


def judge(shard: Shard) -> None:
    groups, verdicts = shareable(shard.setup.layout), []
    for slot, held in zip(groups, each_kind(shard.receive("holders"), len(groups)), strict=True):
        junk = widely_held(held.group_by("value", "owner").agg(pl.sum("len")), slot.kind)
        verdicts.append(
            held.filter(pl.col("value").is_in(pl.Series(junk).implode())).select("value", "sender").unique()
        )
    shard.reply("widely held", of_kinds(verdicts))
    # A spike stands out among all dates. The calendar bounds them.
    shard.broadcast("birthdates", shard.receive("birthdates").group_by("value", "date").agg(pl.sum("len")))


def blank(shard: Shard) -> None:
    """Keeps `junk`, in which rows are counted from the shard's first."""
    groups, over_shared = shareable(shard.setup.layout), {}
    for slot, junk in zip(groups, each_kind(shard.receive("widely held"), len(groups)), strict=True):
        values = junk["value"].to_numpy()
        over_shared[slot] = (
            np.intersect1d(values, spikes(shard.receive("birthdates"))) if slot.kind == "birthdate" else values
        )
    shard.keep("junk", pl.concat([shard.kept("evident"), remove_values(records_of(shard, "evident"), over_shared)]))
