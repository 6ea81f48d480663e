"""Finds the partitions: sets of records that no link, key or earlier id leaves, so that one task can settle each.

Connected components come by contraction. In a round, each node's host joins up the edges that it can see, and renames
the node after a neighbour chosen at random; edges within one name vanish. A round removes a steady share of the
nodes, even of a chain, and the last few million edges go to one host, which finishes them.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import polars as pl

from seamline.errors import DataError
from seamline.kernels.compiled import Array
from seamline.kernels.pairs import distinct, pack, unpack
from seamline.stitch.cluster import rounds
from seamline.stitch.cluster.graph import capped_components
from seamline.stitch.sharded.exchange import Runner, Shard, ShardSetup
from seamline.stitch.sharded.scoring import links_of

HOST_EDGES = 4_000_000
LARGEST_PARTITION = 2_000_000
"""One task holds a partition's records, at about a kilobyte each."""
_NO_FLOOR = np.iinfo(np.int16).min
_SCRAMBLE = 0x9E3779B1


class Cut(NamedTuple):
    """In the giant components of an earlier pass, links below a floor are not followed."""

    labels: str
    giants: list[int]
    floor: int


class Partitions(NamedTuple):
    """`labels` and `components` name kept frames, which have a `label` for each row."""

    labels: str
    components: str
    """As if no link had been cut."""
    cuts: list[Cut]


def find_partitions(runner: Runner, setup: ShardSetup, edges: int) -> Partitions:
    """Giants are broken up as `rounds.without_oversized` does it. `edges` is how many there are at most."""
    passes = _Passes(runner, setup, edges)
    whole = passes.connect("whole", [], with_kin=True)
    if not passes.larger_than(rounds.LARGEST_COMPONENT, whole):
        return Partitions(whole, whole, [])
    cuts: list[Cut] = []
    for floor in rounds.FLOORS:
        labels = passes.connect(f"above {floor}", cuts, with_kin=False)
        if not (found := passes.larger_than(rounds.LARGEST_COMPONENT, labels)):
            break
        cuts.append(Cut(labels, list(found), floor))
    labels = passes.connect("cut", cuts, with_kin=True) if cuts else whole
    if found := passes.larger_than(LARGEST_PARTITION, labels):
        raise DataError(
            f"{max(found.values()):,} records are tied together by keys, earlier ids or strong links, "
            f"and one task can settle at most {LARGEST_PARTITION:,}",
            "Find the value that so many share, and add it to `stitch.blocklist` or filter out its rows.",
        )
    return Partitions(labels, whole, cuts)


def is_followed(shard: Shard, cuts: list[Cut]) -> Array:
    """For each of the shard's links."""
    links = links_of(shard)
    rows, floors = unpack(links.pairs)[1] - shard.first_row, np.full(len(links.pairs), _NO_FLOOR)
    for cut in cuts:
        floors[np.isin(labels_of(shard, cut.labels)[rows], cut.giants)] = cut.floor
    return np.asarray(links.strength >= floors)


def labels_of(shard: Shard, name: str) -> Array:
    return shard.kept(name)["label"].to_numpy()


@dataclass(frozen=True)
class _Passes:
    runner: Runner
    setup: ShardSetup
    edges: int

    def connect(self, name: str, cuts: list[Cut], *, with_kin: bool) -> str:
        """Label each row with some row of its component, and return the name under which labels are kept."""
        load = max(self.edges, self.setup.records)
        for number in count():
            turn = _Round(name, number, min(load // HOST_EDGES + 1, self.setup.shards), cuts, with_kin)
            notes = self.runner.run(self.setup, turn.send, turn.contract, turn.rename)
            if not (edges := sum(each["edges"] for each in notes)):
                break
            load = max(edges, sum(each["open"] for each in notes))
        return turn.kept("labels", number)

    def larger_than(self, limit: int, labels: str) -> Counter[int]:
        """The size of each component that is over the limit."""
        if min(self.setup.records, self.edges + 1) <= limit:
            return Counter()
        notes = self.runner.run(self.setup, partial(_send_sizes, labels), partial(_note_larger, limit))
        return Counter(dict(size for each in notes for size in each["larger"]))


@dataclass(frozen=True)
class _Round:
    name: str
    number: int
    hosts: int
    cuts: list[Cut]
    with_kin: bool

    def kept(self, what: str, number: int) -> str:
        return f"{what} {self.name} {number}"

    def send(self, shard: Shard) -> None:
        """Each edge goes to the hosts of both its ends, and each label that may still change, to its own."""
        edges = self._edges(shard)
        left, right = (side % self.hosts for side in unpack(edges))
        both = np.concatenate([edges, edges[left != right]])
        shard.send("edges", pl.DataFrame({"edge": both}), np.concatenate([left, right[left != right]]))
        asked = self._labels(shard).filter("is_open").select("label").unique()
        shard.send("asked", asked, asked["label"] % self.hosts)

    def contract(self, shard: Shard) -> None:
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

    def rename(self, shard: Shard) -> None:
        ends = shard.receive("halves").join(shard.receive("names"), on="label")
        one, other = ends["other"].to_numpy(), ends["renamed"].to_numpy()
        edges = distinct(pack(np.minimum(one, other), np.maximum(one, other))[one != other])
        shard.keep(self.kept("edges", self.number), pl.DataFrame({"edge": edges}))
        labels = self._labels(shard).join(shard.receive("renamed"), on="label", how="left", maintain_order="left")
        labels = labels.select(label=pl.coalesce("renamed", "label"), is_open=pl.col("renamed").is_not_null())
        shard.keep(self.kept("labels", self.number), labels)
        shard.notes |= {"edges": len(edges), "open": labels.filter("is_open")["label"].n_unique()}

    def _edges(self, shard: Shard) -> Array:
        if self.number:
            return shard.kept(self.kept("edges", self.number - 1))["edge"].to_numpy()
        ties = [shard.kept(name)["edge"].to_numpy() for name in ("bonds", "kin")[: 1 + self.with_kin]]
        return np.concatenate([links_of(shard).pairs[is_followed(shard, self.cuts)], *ties])

    def _labels(self, shard: Shard) -> pl.DataFrame:
        if self.number:
            return shard.kept(self.kept("labels", self.number - 1))
        rows = shard.first_row + np.arange(shard.setup.snapshot.sizes[shard.number], dtype=np.int32)
        return pl.DataFrame({"label": rows, "is_open": np.ones(len(rows), np.bool_)})


def _send_sizes(labels: str, shard: Shard) -> None:
    sizes = shard.kept(labels).group_by("label").len()
    shard.send("sizes", sizes, sizes["label"] % shard.setup.shards)


def _note_larger(limit: int, shard: Shard) -> None:
    shard.notes["larger"] = (
        shard.receive("sizes").group_by("label").agg(pl.sum("len")).filter(pl.col("len") > limit).rows()
    )
