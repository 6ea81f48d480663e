"""Brings each partition to one shard, which clusters it and gives it ids, and writes every table."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from seamline.kernels.hashing import hash_texts
from seamline.kernels.pairs import unpack
from seamline.stitch.cluster.constraints import find_overrides
from seamline.stitch.cluster.rounds import find_people
from seamline.stitch.ids.assign import EarlierIds, assign_ids
from seamline.stitch.match.compare import comparer
from seamline.stitch.match.model import Model
from seamline.stitch.match.score import Links
from seamline.stitch.normalise.inputs import CleanedRecords
from seamline.stitch.people import People, PersonTraits, blocked_cells
from seamline.stitch.report.quality import (
    MOST_BLOCKLISTED,
    blocklisted,
    commonest_first,
    contact_groups,
    named_contacts,
    partial_report,
    under_merging,
)
from seamline.stitch.sharded.inputs import claim, cleaned_of
from seamline.stitch.sharded.partitions import Partitions, is_followed, labels_of
from seamline.stitch.sharded.shard import StitchShard, each_kind, first_row, links_of, of_kinds, restore
from seamline.stitch.snapshot import labels_table, rows_table
from seamline.stitch.state import CHANGES, IDENTITIES, write_blocked_cells, write_table

_NO_CONTACTS = pl.DataFrame(schema={"key": pl.UInt64, "label": pl.Int32})


def dispatch(partitions: Partitions, shard: StitchShard) -> None:
    """Send each record, with its links and the ids that it must not be given, to the shard of its partition."""
    homes, links, spent = labels_of(shard, partitions.labels) % shard.setup.shards, links_of(shard), shard.kept("spent")
    shard.send("members", shard.kept("prepared").with_columns(shard.kept("entries")), homes)
    followed = links.to_frame().with_columns(is_followed=is_followed(shard, partitions.cuts))
    shard.send("links", followed, homes[unpack(links.pairs)[1] - first_row(shard)])
    shard.send("spent", spent.drop("row"), homes[spent["row"].to_numpy()])


def settle(model: Model, claims: int, day: date, shard: StitchShard) -> None:
    """Cluster the partitions that have come, give them ids, and send each record's person back to its shard."""
    setup, settings = shard.setup, shard.setup.settings
    members = shard.receive("members")
    rows, cleaned, records = members["row"].to_numpy(), CleanedRecords.of(members), restore(members, setup.layout)
    received = shard.receive("links").sort("pairs")
    links, followed = (Links.of(some).between(rows) for some in (received, received.filter("is_followed")))
    compare = comparer(records, model.frequencies, settings)
    _, labels = find_people(followed, compare, model.weights, settings, find_overrides(settings, cleaned)[0])

    earlier = [EarlierIds(members[claim(kind)], members[claim(kind)].clear()) for kind in range(claims)]
    given = assign_ids(cleaned.identities, labels, setup.secret, earlier, [shard.receive("spent")["person_id"]])
    assignment = replace(given, changes=pl.concat([given.changes, shard.kept("retirements")]))
    keys = members.select("source_table", "record_key")
    traits = PersonTraits.of(records, labels, members["updated"].to_numpy())
    people = People(setup.layout, cleaned.identities, keys, labels, traits, assignment)
    tables = {name: make() for name, make in people.tables(day, setup.secret).items()}
    _write(shard, {name: tables[name] for name in (CHANGES, "person_keys")})
    shard.notes |= {
        "figures": people.figures(),
        "churn": people.churn(earlier[0]) if earlier else {},
        "partial_report": partial_report(people, links),
    }

    # These go back to their records' shards, to be stored in the embedded engine's order.
    homes = members.select("row", "sender")
    shard.reply("people", homes.with_columns(label=rows[labels], person_id=people.ids))
    shard.reply("households", tables["households"].with_columns(homes.filter(rows == rows[labels])))
    contacts = of_kinds(list(named_contacts(records, rows[labels])) or [_NO_CONTACTS])
    shard.send("contacts", contacts, (contacts["key"] % setup.shards).to_numpy().astype(np.int32))
    junk = blocklisted(setup.layout, shard.kept("junk"))
    shard.send("blocklisted", junk, setup.shard_of_hash(hash_texts(junk["value"])))


def finish(partitions: Partitions, shard: StitchShard) -> None:
    """Writes the rest of the shard's tables and snapshot, and what the report needs from across partitions."""
    setup, junk = shard.setup, shard.kept("junk")
    people, households = (shard.receive(topic).sort("row") for topic in ("people", "households"))
    keys = shard.kept("entries").select("source_table", "record_key")
    _write(shard, {IDENTITIES: keys.with_columns(people["person_id"]), "households": households})
    labels = labels_table(labels_of(shard, partitions.components), people["label"].to_numpy())
    setup.snapshot.write(shard.store, "rows", shard.number, rows_table(cleaned_of(shard)))
    setup.snapshot.write(shard.store, "labels", shard.number, labels)
    setup.snapshot.write(shard.store, "junk", shard.number, junk.with_columns(pl.col("row") + first_row(shard)))
    cells = blocked_cells(setup.tables, setup.layout, keys, junk)
    write_blocked_cells(shard.store, setup.snapshot.state_folder, shard.number, cells)

    held = each_kind(shard.receive("contacts"), len(contact_groups(setup.layout)))
    shard.notes["cases"] = under_merging(setup.layout, held)
    shard.notes["figures"]["blocklisted"] = len(junk)
    shard.keep("blocklisted", commonest_first(shard.receive("blocklisted")).head(MOST_BLOCKLISTED))


def _write(shard: StitchShard, tables: dict[str, pl.DataFrame]) -> None:
    folder = shard.setup.snapshot.state_folder
    parts = {name: write_table(shard.store, folder, name, rows, shard.number) for name, rows in tables.items()}
    shard.notes["parts"] = shard.notes.get("parts", {}) | parts
