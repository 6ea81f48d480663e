"""Finds the partitions: sets of records that one task must cluster together, since links or ties connect them.

A tie is an edge between records that share a foreign key, an override or an earlier id.

Connected components are found by contraction. In a round, the shard that hosts a node joins up the edges that it can
see, and renames the node after a neighbour chosen at random; edges within one name vanish. A round removes a steady
share of the nodes, even of a chain, and the last few million edges go to one host, which finishes them.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import polars as pl

from seamline.errors import DataError
from seamline.kernels.compiled import Array
from seamline.kernels.hashing import hash_texts
from seamline.kernels.pairs import distinct, pack, unpack
from seamline.lake import Part
from seamline.stitch.cluster import rounds
from seamline.stitch.cluster.constraints import rows_named
from seamline.stitch.cluster.graph import capped_components
from seamline.stitch.ids.assign import CHANGES_SCHEMA, EarlierIds, founders_of, retirements
from seamline.stitch.ids.merged import ENDS_AN_ID
from seamline.stitch.normalise.inputs import NOT_KNOWN
from seamline.stitch.sharded.inputs import claim, cleaned_of, share_of
from seamline.stitch.sharded.shard import Shards, StitchShard, each_kind, first_row, links_of, of_kinds, own_rows
from seamline.stitch.sharded.values import records_of

HOST_EDGES = 4_000_000
LARGEST_PARTITION = 2_000_000
"""One task holds a partition's records, at about a kilobyte each."""
_NO_FLOOR = np.iinfo(np.int16).min
_SCRAMBLE = 0x9E3779B1
_HOLDERS = pl.DataFrame(schema={"person_id": pl.String, "kind": pl.Int16, "row": pl.Int32})


class Cut(NamedTuple):
    """In the oversized components of an earlier pass, links below a floor are not followed."""

    labels: str
    oversized: list[int]
    floor: int


class Partitions(NamedTuple):
    """The names under which the shards have kept each row's partition and component, and the cuts that were made."""

    labels: str
    components: str
    """The components as they would be if no link had been cut."""
    cuts: list[Cut]


def find_partitions(shards: Shards, edges: int) -> Partitions:
    """Label the partitions, breaking up oversized components as `find_people` does. There are at most `edges` edges."""
    passes = _Passes(shards, edges)
    whole = passes.connect("whole", [], with_ids=True)
    if not passes.larger_than(rounds.LARGEST_COMPONENT, whole):
        return Partitions(whole, whole, [])
    cuts: list[Cut] = []
    for floor in rounds.FLOORS:
        labels = passes.connect(f"above {floor}", cuts, with_ids=False)
        if not (found := passes.larger_than(rounds.LARGEST_COMPONENT, labels)):
            break
        cuts.append(Cut(labels, list(found), floor))
    labels = passes.connect("cut", cuts, with_ids=True) if cuts else whole
    if found := passes.larger_than(LARGEST_PARTITION, labels):
        raise DataError(
            f"{max(found.values()):,} records are tied together by keys, earlier ids or strong links, "
            f"and one task can settle at most {LARGEST_PARTITION:,}",
            "Find the value that so many share, and add it to `stitch.blocklist` or filter out its rows.",
        )
    return Partitions(labels, whole, cuts)


def is_followed(shard: StitchShard, cuts: list[Cut]) -> Array:
    """Whether clustering follows each of the shard's links."""
    links = links_of(shard)
    rows, floors = unpack(links.pairs)[1] - first_row(shard), np.full(len(links.pairs), _NO_FLOOR)
    for cut in cuts:
        floors[np.isin(labels_of(shard, cut.labels)[rows], cut.oversized)] = cut.floor
    return np.asarray(links.strength >= floors)


def labels_of(shard: StitchShard, name: str) -> Array:
    return shard.kept(name)["label"].to_numpy()


@dataclass(frozen=True)
class _Passes:
    shards: Shards
    edges: int

    def connect(self, name: str, cuts: list[Cut], *, with_ids: bool) -> str:
        """Label each row with some row of its component, and return the name under which labels are kept."""
        load = max(self.edges, self.shards.setup.records)
        for number in count():
            turn = _Round(name, number, min(load // HOST_EDGES + 1, self.shards.setup.shards), cuts, with_ids)
            notes = self.shards.run(turn.send, turn.contract, turn.rename)
            if not (edges := sum(each["edges"] for each in notes)):
                break
            load = max(edges, sum(each["open"] for each in notes))
        return turn.kept("labels", number)

    def larger_than(self, limit: int, labels: str) -> Counter[int]:
        """The size of each component that is over the limit."""
        if min(self.shards.setup.records, self.edges + 1) <= limit:
            return Counter()
        notes = self.shards.run(partial(_send_sizes, labels), partial(_note_larger, limit))
        return Counter(dict(size for each in notes for size in each["larger"]))


@dataclass(frozen=True)
class _Round:
    name: str
    number: int
    hosts: int
    cuts: list[Cut]
    with_ids: bool

    def kept(self, what: str, number: int) -> str:
        return f"{what} {self.name} {number}"

    def send(self, shard: StitchShard) -> None:
        """Each edge goes to the hosts of both its ends, and each label that may still change, to its own."""
        edges = self._edges(shard)
        left, right = (side % self.hosts for side in unpack(edges))
        both = np.concatenate([edges, edges[left != right]])
        shard.send("edges", pl.DataFrame({"edge": both}), np.concatenate([left, right[left != right]]))
        asked = self._labels(shard).filter("is_open").select("label").unique()
        shard.send("asked", asked, asked["label"] % self.hosts)

    def contract(self, shard: StitchShard) -> None:
        left, right = unpack(shard.receive("edges")["edge"].to_numpy())
        ends = np.concatenate([left, right])
        # Multiplying by an odd number shuffles the nodes, in another way each round.
        scrambled = ends.astype(np.uint32) * np.uint32(pow(_SCRAMBLE, self.number + 1, 1 << 32))
        _, firsts, places = np.unique(scrambled, return_index=True, return_inverse=True)
        nodes, places = ends[firsts], places.astype(np.int32)
        roots = capped_components(np.ones(len(nodes)), places[: len(left)], places[len(left) :], len(nodes))
        names = pl.DataFrame({"label": nodes, "renamed": nodes[roots]}).filter(nodes % self.hosts == shard.number)
        shard.reply("renamed", shard.receive("asked").join(names, on="label"))

        # An edge with both ends here is within one name. Any other gets its second new name from the other host.
        crosses = (left % self.hosts == shard.number) & (right % self.hosts != shard.number)
        halves = pl.DataFrame({"other": nodes[roots[places[: len(left)][crosses]]], "label": right[crosses]}).unique()
        shard.send("halves", halves, halves["label"] % self.hosts)
        shard.send("names", names if self.hosts > 1 else names.clear(), shard.number)

    def rename(self, shard: StitchShard) -> None:
        ends = shard.receive("halves").join(shard.receive("names"), on="label")
        one, other = ends["other"].to_numpy(), ends["renamed"].to_numpy()
        edges = distinct(pack(np.minimum(one, other), np.maximum(one, other))[one != other])
        shard.keep(self.kept("edges", self.number), pl.DataFrame({"edge": edges}))
        labels = self._labels(shard).join(shard.receive("renamed"), on="label", how="left", maintain_order="left")
        labels = labels.select(label=pl.coalesce("renamed", "label"), is_open=pl.col("renamed").is_not_null())
        shard.keep(self.kept("labels", self.number), labels)
        shard.notes |= {"edges": len(edges), "open": labels.filter("is_open")["label"].n_unique()}

    def _edges(self, shard: StitchShard) -> Array:
        if self.number:
            return shard.kept(self.kept("edges", self.number - 1))["edge"].to_numpy()
        names = ("key ties", "id ties") if self.with_ids else ("key ties",)
        ties = [shard.kept(name)["edge"].to_numpy() for name in names]
        return np.concatenate([links_of(shard).pairs[is_followed(shard, self.cuts)], *ties])

    def _labels(self, shard: StitchShard) -> pl.DataFrame:
        if self.number:
            return shard.kept(self.kept("labels", self.number - 1))
        rows = own_rows(shard)
        return pl.DataFrame({"label": rows, "is_open": np.ones(len(rows), np.bool_)})


def _send_sizes(labels: str, shard: StitchShard) -> None:
    sizes = shard.kept(labels).group_by("label").len()
    shard.send("sizes", sizes, sizes["label"] % shard.setup.shards)


def _note_larger(limit: int, shard: StitchShard) -> None:
    shard.notes["larger"] = (
        shard.receive("sizes").group_by("label").agg(pl.sum("len")).filter(pl.col("len") > limit).rows()
    )


def send_ties(claims: int, changes: Sequence[Part], shard: StitchShard) -> None:
    """Send the shard's first holder of each key and earlier id. `changes` are the parts of `identity_changes`."""
    _send_keys(shard)
    setup, entries = shard.setup, shard.kept("entries")
    rows = pl.Series("row", own_rows(shard))
    held = [entries.select(person_id=claim(kind), kind=pl.lit(kind, pl.Int16), row=rows) for kind in range(claims)]
    edges, heads = _stars(pl.concat([_HOLDERS, *held]).drop_nulls(), "person_id", "kind")
    shard.keep("own id ties", edges)
    ids = pl.concat([heads, shard.kept("departed")], how="diagonal")
    shard.send("holders", ids, setup.shard_of_hash(hash_texts(ids["person_id"])))

    # A new id must be one that nobody has had. Each could be made from only one record, so only its shard is told.
    ended = (
        pl.DataFrame(batch).filter(ENDS_AN_ID)["old_id"] for batch in share_of(shard, changes, ["change", "old_id"])
    )
    spent = founders_of(setup.secret, pl.concat([ids["person_id"], *ended]).unique())
    shard.send("spent", spent, setup.shard_of_hash(spent["identity"]))


def join_ties(claims: int, shard: StitchShard) -> None:
    """Keep the `key ties`, the `id ties`, the `retirements`, and the `spent` ids that each row must not be given."""
    holders = shard.receive("holders")
    by_key = pl.concat([shard.kept("own key ties"), _stars(shard.receive("key holders"), "kind", "value")[0]])
    by_id = pl.concat([shard.kept("own id ties"), _stars(holders.drop_nulls("row"), "person_id")[0]])
    shard.keep("key ties", by_key)
    shard.keep("id ties", by_id)
    shard.notes["ties"] = len(by_key) + len(by_id)

    retired = [CHANGES_SCHEMA.to_frame()]
    for own in each_kind(holders, claims):
        ids, has_gone = own["person_id"], own["row"].is_null()
        retired.append(retirements(EarlierIds(ids.filter(~has_gone), ids.filter(has_gone))))
    shard.keep("retirements", pl.concat(retired, how="diagonal_relaxed"))
    rows = shard.kept("entries").select("identity").with_row_index("row")
    shard.keep("spent", shard.receive("spent").join(rows, on="identity").select("row", "person_id").unique())


def _send_keys(shard: StitchShard) -> None:
    setup, held = shard.setup, [_overridden(shard)]
    if groups := setup.layout.groups("fk"):
        records = records_of(shard)
        for slots in groups.values():
            rows = np.tile(np.arange(len(records), dtype=np.int32), len(slots))
            held.append(pl.DataFrame({"value": records.values(slots), "row": rows}).filter(pl.col("value") != 0))
    edges, heads = _stars(of_kinds(held).with_columns(pl.col("row") + first_row(shard)), "kind", "value")
    shard.keep("own key ties", edges)
    shard.send("key holders", heads, heads["value"] % setup.shards)


def _overridden(shard: StitchShard) -> pl.DataFrame:
    """Each row that `same_person` names, with the number of its group as a value."""
    groups = shard.setup.settings.same_person
    numbers = np.repeat(np.arange(len(groups), dtype=np.uint64), np.array(list(map(len, groups)), np.int64))
    rows: Array = rows_named([name for group in groups for name in group], cleaned_of(shard)) if groups else numbers
    return pl.DataFrame({"value": numbers, "row": rows.astype(np.int32)}).filter(pl.col("row") != NOT_KNOWN)


def _stars(holders: pl.DataFrame, *value: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Edges from the first holder of each value to the others, and those first holders."""
    firsts = holders.select(pl.col("row").min().over(value)).to_series()
    others = holders["row"] != firsts
    edges = pack(firsts.filter(others).to_numpy(), holders["row"].filter(others).to_numpy())
    return pl.DataFrame({"edge": edges}), holders.filter(~others)
