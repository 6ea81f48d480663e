"""Finds the junk, and counts how common each value is.

Each value is judged and counted by the shard of its hash, which answers the shards that hold it.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array
from seamline.kernels.hashing import NO_VALUE
from seamline.kernels.texts import Texts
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
from seamline.stitch.normalise.junk import (
    birthdates,
    blank_again,
    holders,
    remove_evident_junk,
    remove_values,
    shareable,
    shared_values,
    spikes,
    tell_apart,
    widely_held,
)
from seamline.stitch.records import Records
from seamline.stitch.sharded.inputs import earlier_files
from seamline.stitch.sharded.shard import StitchShard, StitchStage, each_kind, of_kinds, own_rows, portable
from seamline.stitch.snapshot import SnapshotFiles


def records_of(shard: StitchShard, junk: str | None = "junk") -> Records:
    """The shard's records, without the junk that was kept under this name."""
    records = Records.index(Texts.of(shard.kept("packed")["packed"]), shard.setup.layout)
    tell_apart(records, shard.setup.snapshot.read(shard.store, "case", shard.number)["key"].to_numpy())
    if junk:
        blank_again(records, shard.kept(junk), np.arange(len(records)))
    return records


def send_holders(shard: StitchShard) -> None:
    """Keep the `evident` junk, and send the counts of who holds each other value to the shard of the value."""
    setup = shard.setup
    setup.snapshot.write(shard.store, "case", shard.number, shard.receive("case-sensitive").select("key"))
    records = records_of(shard, junk=None)
    shard.keep("evident", remove_evident_junk(records, setup.settings.blocklist, setup.country))

    def held_in(slots: list[int]) -> pl.DataFrame:
        values = shared_values(records, slots)
        return holders(records, slots, values, np.flatnonzero(values))

    held = of_kinds(map(held_in, shareable(setup.layout).values()))
    shard.send("holders", held, setup.shard_of_hash(held["value"]))
    dates = birthdates(records)
    shard.send("birthdates", dates, setup.shard_of_hash(dates["value"]))


def judge_holders(shard: StitchShard) -> None:
    """Tell each shard which of its values are widely held."""
    groups, verdicts = shareable(shard.setup.layout), []
    for slot, held in zip(groups, each_kind(shard.receive("holders"), len(groups)), strict=True):
        junk = widely_held(held.group_by("value", "owner").agg(pl.sum("len")), slot.kind)
        verdicts.append(
            held.filter(pl.col("value").is_in(pl.Series(junk).implode())).select("value", "sender").unique()
        )
    shard.reply("widely held", of_kinds(verdicts))
    # Every shard needs all the dates to see which stand out. The calendar bounds how many there are.
    shard.broadcast("birthdates", shard.receive("birthdates").group_by("value", "date").agg(pl.sum("len")))


def keep_junk(shard: StitchShard) -> None:
    """Keeps `junk`, in which rows are counted from the shard's first."""
    groups, over_shared = shareable(shard.setup.layout), {}
    for slot, junk in zip(groups, each_kind(shard.receive("widely held"), len(groups)), strict=True):
        values = junk["value"].to_numpy()
        over_shared[slot] = (
            np.intersect1d(values, spikes(shard.receive("birthdates"))) if slot.kind == "birthdate" else values
        )
    shard.keep("junk", pl.concat([shard.kept("evident"), remove_values(records_of(shard, "evident"), over_shared)]))


def counting_stages() -> list[StitchStage]:
    """Stages that count the values, and come before `prepare`."""
    return [_propose_firsts, _choose_firsts, _count, _add_up]


def recalling_stages(files: SnapshotFiles, totals: Mapping[str, int], *, pruned: bool) -> list[StitchStage]:
    """As `counting_stages`, with the stored counts. If `pruned`, those that no shard asks for are dropped."""
    return [partial(_recall, files), partial(_look_up, totals, pruned)]


def prepare(shard: StitchShard) -> Records:
    """The shard's records, ready for comparing. They are also kept as `prepared`."""
    records = records_of(shard)
    shard.notes["totals"] = dict(shard.receive("totals").drop("sender").rows())
    Frequencies.of(shard.notes["totals"], shard.receive("counts")).apply(records)
    shard.keep("prepared", portable(records, shard.kept("packed")["packed"], own_rows(shard)))
    return records


def _propose_firsts(shard: StitchShard) -> None:
    """Offer the shard's first row of each customer as the one whose values are counted."""
    keys = customer_keys(records_of(shard))
    rows = np.flatnonzero(one_row_each(keys) & (keys != NO_VALUE)).astype(np.int32)
    shard.send("firsts", pl.DataFrame({"key": keys[rows], "row": rows}), shard.setup.shard_of_hash(keys[rows]))


def _choose_firsts(shard: StitchShard) -> None:
    proposed = shard.receive("firsts")
    shard.reply("not first", proposed.filter(~one_row_each(proposed["key"].to_numpy())).drop("key"))


def _count(shard: StitchShard) -> None:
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


def _recall(files: SnapshotFiles, shard: StitchShard) -> None:
    records = records_of(shard)
    _ask(shard, records, np.zeros(len(records), np.bool_))
    stored = pl.concat([COUNTS_SCHEMA.to_frame(), *earlier_files(shard, files, "counts")])
    shard.send("stored", stored, shard.setup.shard_of_hash(stored["value"]))


def _ask(shard: StitchShard, records: Records, is_counted: Array) -> pl.DataFrame:
    """Send each distinct value, with the number of counted cells that hold it."""

    def distinct(slots: list[int]) -> pl.DataFrame:
        others = alternatives(slots)
        counted = np.concatenate([is_counted] * len(slots) + [np.zeros_like(is_counted)] * len(others))
        cells = pl.DataFrame({"value": records.values(slots + others), "count": counted})
        return cells.filter(pl.col("value") != 0).group_by("value").sum()

    asked = of_kinds(map(distinct, compared(records.layout).values()))
    shard.send("asked", asked, shard.setup.shard_of_hash(asked["value"]))
    return asked


def _add_up(shard: StitchShard) -> None:
    groups = compared(shard.setup.layout)
    totals = {
        str(slot): int(shares["total"].sum()) + unseen_records(slot, shares["sample"].explode().drop_nulls().to_list())
        for slot, shares in zip(groups, each_kind(shard.receive("shares"), len(groups)), strict=True)
    }
    asked = shard.receive("asked")
    _answer(shard, asked, asked.group_by("kind", "value").agg(pl.sum("count")).filter(pl.col("count") > 1), totals)


def _look_up(totals: Mapping[str, int], pruned: bool, shard: StitchShard) -> None:
    asked, counts = shard.receive("asked"), shard.receive("stored").drop("sender")
    _answer(shard, asked, counts.join(asked, on=["kind", "value"], how="semi") if pruned else counts, totals)


def _answer(shard: StitchShard, asked: pl.DataFrame, counts: pl.DataFrame, totals: Mapping[str, int]) -> None:
    """Reply with the counts that were asked for. The first shard has the totals, and sends them to all."""
    shard.setup.snapshot.write(shard.store, "counts", shard.number, counts)
    shard.reply("counts", asked.drop("count").join(counts, on=["kind", "value"]))
    if shard.number == 0:
        shard.broadcast("totals", pl.DataFrame({"slot": list(totals), "total": list(totals.values())}))
