"""Finds the partitions, and brings each to one shard, which clusters it, gives it ids and writes every table.

A partition is a set of records that links or ties connect. A tie is an edge between records that share a foreign key,
an override or an earlier id.

Connected components are found by contraction. In a round, the shard that hosts a node joins up the edges that it can
see, and renames the node after a neighbour chosen at random; edges within one name vanish. A round removes a steady
share of the nodes, even of a chain, and the last few million edges go to one host, which finishes them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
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
from seamline.lake.erasures import Suppression
from seamline.stitch.cluster import rounds
from seamline.stitch.cluster.constraints import capped_components, rows_named
from seamline.stitch.cluster.rounds import find_people
from seamline.stitch.ids.assign import CHANGES_SCHEMA, EarlierIds, assign_ids, founders_of, retirements
from seamline.stitch.ids.merged import ENDS_AN_ID
from seamline.stitch.match.compare import comparer
from seamline.stitch.match.model import Links, Model
from seamline.stitch.normalise.inputs import NOT_KNOWN, CleanedRecords
from seamline.stitch.normalise.junk import only_junk
from seamline.stitch.people import People, PersonTraits, write_blocked_cells
from seamline.stitch.possible_matches import ranked, with_rows_mapped
from seamline.stitch.report import quality
from seamline.stitch.sharded.inputs import RETURNING, claim, cleaned_of, records_of, share_of
from seamline.stitch.sharded.shard import Shards, StitchShard, each_kind, first_row, of_kinds, own_rows, restore
from seamline.stitch.state import CHANGES, IDENTITIES, POSSIBLE_MATCHES, write_table

HOST_EDGES = 4_000_000
LARGEST_PARTITION = 2_000_000
"""One task holds a partition's records, at about a kilobyte each."""
_NO_FLOOR = np.iinfo(np.int16).min
_USUAL_PRIORITY = 0.2
_SCRAMBLE = 0x9E3779B1
_HOLDERS = pl.DataFrame(schema={"person_id": pl.String, "kind": pl.Int16, "row": pl.Int32})
_NO_CONTACTS = pl.DataFrame(schema={"key": pl.UInt64, "label": pl.Int32})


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
    connect, larger_than = partial(_connect, shards, edges), partial(_larger_than, shards, edges)
    whole = connect("whole", [], with_ids=True)
    if not larger_than(rounds.LARGEST_COMPONENT, whole):
        return Partitions(whole, whole, [])
    cuts: list[Cut] = []
    for floor in rounds.FLOORS:
        labels = connect(f"above {floor}", cuts, with_ids=False)
        if not (found := larger_than(rounds.LARGEST_COMPONENT, labels)):
            break
        cuts.append(Cut(labels, list(found), floor))
    labels = connect("cut", cuts, with_ids=True) if cuts else whole
    if found := larger_than(LARGEST_PARTITION, labels):
        raise DataError(
            f"{max(found.values()):,} records are tied together by keys, earlier ids or strong links, "
            f"and one task can settle at most {LARGEST_PARTITION:,}",
            "Find the value that so many share, and add it to `stitch.blocklist` or filter out its rows.",
        )
    return Partitions(labels, whole, cuts)


def _is_followed(shard: StitchShard, cuts: list[Cut]) -> Array:
    """Whether clustering follows each of the shard's links."""
    links = _links_of(shard)
    rows, floors = unpack(links.pairs)[1] - first_row(shard), np.full(len(links.pairs), _NO_FLOOR)
    for cut in cuts:
        floors[np.isin(_labels_of(shard, cut.labels)[rows], cut.oversized)] = cut.floor
    return np.asarray(links.strength >= floors)


def _links_of(shard: StitchShard) -> Links:
    return Links.of(shard.setup.snapshot.read(shard.store, "links", shard.number))


def _labels_of(shard: StitchShard, name: str) -> Array:
    return shard.kept(name)["label"].to_numpy()


def _connect(shards: Shards, edges: int, name: str, cuts: list[Cut], *, with_ids: bool) -> str:
    """Label each row with some row of its component, and return the name under which labels are kept."""
    load = max(edges, shards.setup.records)
    for number in count():
        turn = _Round(name, number, min(load // HOST_EDGES + 1, shards.setup.shards), cuts, with_ids)
        notes = shards.run(turn.send, turn.contract, turn.rename)
        if not (edges := sum(each["edges"] for each in notes)):
            break
        load = max(edges, sum(each["open"] for each in notes))
    return turn.kept("labels", number)


def _larger_than(shards: Shards, edges: int, limit: int, labels: str) -> dict[int, int]:
    """The size of each component that is over the limit."""
    if min(shards.setup.records, edges + 1) <= limit:
        return {}
    notes = shards.run(partial(_send_sizes, labels), partial(_note_larger, limit))
    return dict(size for each in notes for size in each["larger"])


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
        return np.concatenate([_links_of(shard).pairs[_is_followed(shard, self.cuts)], *ties])

    def _labels(self, shard: StitchShard) -> pl.DataFrame:
        if self.number:
            return shard.kept(self.kept("labels", self.number - 1))
        rows = own_rows(shard)
        return pl.DataFrame({"label": rows, "is_open": np.ones(len(rows), np.bool_)})


def _send_sizes(labels: str, shard: StitchShard) -> None:
    sizes = shard.kept(labels).group_by("label").len()
    shard.send("sizes", sizes, sizes["label"] % shard.setup.shards)


def _note_larger(limit: int, shard: StitchShard) -> None:
    sizes = shard.receive("sizes").group_by("label").agg(pl.sum("len"))
    shard.notes["larger"] = sizes.filter(pl.col("len") > limit).rows()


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
    batches = share_of(shard, changes, ["change", "old_id"])
    ended = (pl.DataFrame(batch).filter(ENDS_AN_ID)["old_id"] for batch in batches)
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


def dispatch(partitions: Partitions, shard: StitchShard) -> None:
    """Send each record, with its links and the ids that it must not be given, to the shard of its partition."""
    homes, links, spent = (
        _labels_of(shard, partitions.labels) % shard.setup.shards,
        _links_of(shard),
        shard.kept("spent"),
    )
    shard.send("members", shard.kept("prepared").with_columns(shard.kept("entries")), homes)
    followed = links.take(_is_followed(shard, partitions.cuts))
    shard.send("links", followed.to_frame(), homes[unpack(followed.pairs)[1] - first_row(shard)])
    shard.send("spent", spent.drop("row"), homes[spent["row"].to_numpy()])


def settle(model: Model, claims: int, day: date, erased: Suppression, shard: StitchShard) -> None:
    """Cluster the partitions that have come, give them ids, and send each record's person back to its shard."""
    setup, settings = shard.setup, shard.setup.settings
    members = shard.receive("members")
    rows, cleaned, records = members["row"].to_numpy(), CleanedRecords.of(members), restore(members, setup.layout)
    followed = Links.of(shard.receive("links").sort("pairs")).between(rows)
    compare = comparer(records, model.frequencies, settings)
    clustering = find_people(followed, compare, model.weights, settings, cleaned)
    labels = clustering.labels

    earlier = [EarlierIds(members[claim(kind)], members[claim(kind)].clear()) for kind in range(claims)]
    if members[RETURNING].any():
        earlier[-1] = replace(earlier[-1], returning=members[RETURNING].to_numpy())
    spent = [shard.receive("spent")["person_id"]]
    given = assign_ids(cleaned.identities, labels, setup.secret, earlier, spent, erased=erased)
    assignment = replace(given, changes=pl.concat([given.changes, shard.kept("retirements")]))
    keys = members.select("source_table", "record_key")
    traits = PersonTraits.of(records, labels, members["updated"].to_numpy())
    people = People(setup.layout, cleaned.identities, keys, clustering, traits, assignment)
    tables = {name: make() for name, make in people.tables(day, setup.secret).items()}
    _write(shard, {name: tables[name] for name in (CHANGES, "person_keys")})
    shard.notes |= {
        "figures": people.figures(),
        "churn": people.churn(earlier[0]) if earlier else {},
        "partial_report": quality.partial_report(people),
    }

    # These go back to their records' shards, to be stored in the embedded engine's order.
    homes = members.select("row", "sender")
    found = tables[IDENTITIES].drop(keys.columns).cast({pl.Categorical: pl.String})
    shard.reply("people", homes.with_columns(*found, label=rows[labels]))
    matches = with_rows_mapped(tables[POSSIBLE_MATCHES], rows).cast({pl.Categorical: pl.String})
    shard.send("matches", matches, _shard_of_priority(matches["priority"].to_numpy(), setup.shards))
    shard.reply("households", tables["households"].with_columns(homes.filter(rows == rows[labels])))
    contacts = of_kinds(list(quality.contacts(records, rows[labels])) or [_NO_CONTACTS])
    shard.send("contacts", contacts, (contacts["key"] % setup.shards).to_numpy().astype(np.int32))
    junk = quality.blocklisted(setup.layout, shard.kept("junk"))
    shard.send("blocklisted", junk, setup.shard_of_hash(hash_texts(junk["value"])))


def _shard_of_priority(priorities: Array, shards: int) -> Array:
    """Higher priorities go to earlier shards, so that the shards' parts in turn are the whole ranking."""
    return np.minimum(shards * _USUAL_PRIORITY / (_USUAL_PRIORITY + priorities), shards - 1).astype(np.int32)


def finish(partitions: Partitions, shard: StitchShard) -> None:
    """Writes the rest of the shard's tables and snapshot, and what the report needs from across partitions."""
    setup, junk = shard.setup, shard.kept("junk")
    people, households = (shard.receive(topic).sort("row") for topic in ("people", "households"))
    keys = shard.kept("entries").select("source_table", "record_key")
    matches = ranked(shard.receive("matches"))
    _write(shard, {IDENTITIES: keys.hstack(people), "households": households, POSSIBLE_MATCHES: matches})
    components = _labels_of(shard, partitions.components)
    setup.snapshot.write_labels(shard.store, shard.number, components, people["label"].to_numpy())
    setup.snapshot.write_rows(shard.store, shard.number, cleaned_of(shard))
    setup.snapshot.write(shard.store, "junk", shard.number, junk.with_columns(pl.col("row") + first_row(shard)))
    write_blocked_cells(shard.store, setup.snapshot.state_folder, shard.number, setup.tables, keys, junk)

    held = each_kind(shard.receive("contacts"), len(quality.under_merging_signs(setup.layout)))
    shard.notes["cases"] = quality.tally(quality.under_merging(setup.layout, held))
    shard.notes["figures"]["blocklisted"] = len(only_junk(junk))
    shard.keep("blocklisted", quality.commonest_first(shard.receive("blocklisted")).head(quality.MOST_BLOCKLISTED))


def _write(shard: StitchShard, tables: dict[str, pl.DataFrame]) -> None:
    folder = shard.setup.snapshot.state_folder
    parts = {name: write_table(shard.store, folder, name, rows, shard.number) for name, rows in tables.items()}
    shard.notes["parts"] = shard.notes.get("parts", {}) | parts
