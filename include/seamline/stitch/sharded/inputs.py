"""Reads and cleans the tables, and brings each record to its shard together with what earlier runs knew of it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.kernels.texts import Texts
from seamline.lake import Part
from seamline.lake.parts import read_part
from seamline.stitch.cluster.constraints import find_overrides, named_records
from seamline.stitch.ids.assign import EarlierIds
from seamline.stitch.normalise.inputs import (
    NO_ENTRIES,
    NOT_KNOWN,
    CleanedRecords,
    TableBatches,
    cleaned_batches,
    identities_of,
    repeated_keys,
)
from seamline.stitch.normalise.junk import find_case_sensitive, spellings_held
from seamline.stitch.records import Records
from seamline.stitch.sharded.shard import StitchShard, each_kind, of_kinds
from seamline.stitch.snapshot import SnapshotFiles

_RECORDS = NO_ENTRIES.drop("earlier", "origin").cast({"source_table": pl.String}).with_columns(packed=pl.lit(""))
_IDS = pl.DataFrame(schema={"identity": pl.UInt64, "person_id": pl.String, "kind": pl.Int16})
_FINGERPRINTS = _RECORDS.select("identity", "fingerprint")


class StoredInputs(NamedTuple):
    tables: list[tuple[list[Part], list[str]]]
    """Each stitched table's parts, and the columns to read."""
    claims: list[list[Part]]
    """Sets of earlier ids, shaped like `identities`. The first has the first claim."""
    snapshot: SnapshotFiles | None


def share_of(shard: StitchShard, parts: Sequence[Part], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """This shard's even share of the parts' rows."""
    ends = list(accumulate(part.rows for part in parts))
    first, last = (sum(ends[-1:]) * number // shard.setup.shards for number in (shard.number, shard.number + 1))
    for part, end in zip(parts, ends, strict=True):
        start = end - part.rows
        if start < last and first < end:
            yield from read_part(shard.store, part, columns, range(first - start, last - start))


def earlier_files(
    shard: StitchShard, files: SnapshotFiles, name: str, columns: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """This shard's share of a snapshot, which may have had more or fewer shards."""
    for number in range(shard.number, len(files.sizes), shard.setup.shards):
        yield pl.DataFrame(files.read(shard.store, name, number, columns))


def read(inputs: StoredInputs, shard: StitchShard) -> None:
    """Clean this shard's share of the tables, and send each record and what was known of it to its own shard."""
    setup = shard.setup
    records, ids, fingerprints = [_RECORDS], [_IDS], [_FINGERPRINTS]
    for table, (parts, columns) in zip(setup.tables, inputs.tables, strict=True):
        batches = cleaned_batches(TableBatches(table, share_of(shard, parts, columns)), setup.layout, setup.country)
        records += [batch.select(_RECORDS.columns).cast(_RECORDS.schema) for batch in batches]
    for kind, parts in enumerate(inputs.claims):
        for batch in share_of(shard, parts, ["source_table", "record_key", "person_id"]):
            tables, keys, people = pl.DataFrame(batch)
            held = pl.DataFrame({"identity": identities_of(tables, keys), "person_id": people})
            ids.append(held.with_columns(kind=pl.lit(kind, pl.Int16)))
    if inputs.snapshot:
        fingerprints += earlier_files(shard, inputs.snapshot, "rows", _FINGERPRINTS.columns)
    for topic, frames in (("records", records), ("ids", ids), ("fingerprints", fingerprints)):
        rows = pl.concat(frames)
        shard.send(topic, rows, setup.shard_of_hash(rows["identity"]))
    _send_spellings(shard, pl.concat(records if setup.layout.spellings else [_RECORDS]))


def _send_spellings(shard: StitchShard, rows: pl.DataFrame) -> None:
    """Send each key's spellings to the shard of the key, with the `home` shards of the records that hold them."""
    setup = shard.setup
    held = spellings_held(Records.index(Texts.of(rows["packed"]), setup.layout), rows["source_table"])
    held = held.with_columns(home=setup.shard_of_hash(rows["identity"][held["row"]])).drop("row").unique()
    shard.send("spellings", held, setup.shard_of_hash(held["key"]))


def judge_case(shard: StitchShard) -> None:
    """Tell each shard which of its keys are case-sensitive."""
    held = shard.receive("spellings")
    verdicts = held.filter(np.isin(held["key"], find_case_sensitive(held))).select("key", "home").unique()
    shard.send("case-sensitive", verdicts.select("key"), verdicts["home"])


def sort_records(claims: int, shard: StitchShard) -> None:
    """Put the shard's records in order. Keeps `packed`, `entries` with each `claim` column, and the `departed` ids."""
    entries = shard.receive("records").drop("sender").sort("identity")
    cleaned = CleanedRecords.of(entries)
    earlier = [
        EarlierIds.at(cleaned.rows_of(ids["identity"].to_numpy()), ids["person_id"], cleaned)
        for ids in each_kind(shard.receive("ids"), claims)
    ]
    shard.keep("packed", entries.select("packed"))
    shard.keep(
        "entries",
        entries.drop("packed").with_columns(ids.by_row.alias(claim(kind)) for kind, ids in enumerate(earlier)),
    )
    shard.keep("departed", of_kinds(ids.departed.to_frame() for ids in earlier) if earlier else _IDS.drop("identity"))

    before = CleanedRecords.of(shard.receive("fingerprints").sort("identity").with_columns(packed=pl.lit("")))
    shard.notes |= {
        "records": len(entries),
        "unchanged": int((before.unchanged_rows(cleaned.identities, cleaned.fingerprints) != NOT_KNOWN).sum()),
        "repeats": repeated_keys(entries),
        "overridden": len(named_records(shard.setup.settings)) - find_overrides(shard.setup.settings, cleaned)[1],
    }


def claim(kind: int) -> str:
    """The name of the column that has one set of earlier ids."""
    return f"claim_{kind}"


def cleaned_of(shard: StitchShard) -> CleanedRecords:
    return CleanedRecords.of(shard.kept("entries").with_columns(shard.kept("packed")))
