"""What a run keeps in the state folder of `identities`, and how it publishes that with its tables."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from seamline.errors import TransientError
from seamline.lake import Change, Lake, Part, PartWriter, Table
from seamline.lake.blocklist import BLOCKED_CELLS_FOLDER
from seamline.lake.parts import fresh_name, lost
from seamline.lake.table import stored_schema
from seamline.stitch.checksums import checksums_of
from seamline.stores import Store

IDENTITIES = "identities"
CHANGES = "identity_changes"
POSSIBLE_MATCHES = "possible_matches"

_TEXT = pa.string()
MEMBER = {"source_table": _TEXT, "record_key": _TEXT, "person_id": _TEXT}
"""The columns that name a record and its person."""
SCHEMAS = {
    IDENTITIES: pa.schema(MEMBER | {"confidence": pa.float64(), "reason": _TEXT}),
    POSSIBLE_MATCHES: pa.schema(
        MEMBER
        | {f"other_{name}": kind for name, kind in MEMBER.items()}
        | {"probability": pa.float64(), "reason": _TEXT, "joined": pa.bool_(), "priority": pa.float64()}
    ),
    CHANGES: pa.schema({"day": pa.date32(), "change": _TEXT, "old_id": _TEXT, "new_id": _TEXT, "records": pa.int64()}),
    "households": pa.schema({"person_id": _TEXT, "household_id": _TEXT}),
    "person_keys": pa.schema({"namespace": _TEXT, "value": _TEXT, "person_id": _TEXT, "spelling": _TEXT}),
}
SNAPSHOT_FOLDER = "snapshot"
DEPARTED_FOLDER = "departed"
QUALITY_FILE = "quality.json"
_BATCH_ROWS = 1 << 16


class Written(NamedTuple):
    """A run whose tables, blocked cells and snapshot are in the lake, and do not count yet."""

    parts: Mapping[str, list[Part]]
    shards: list[int]
    """How many records each shard of the snapshot has."""
    oversize_blocks: Mapping[str, int]
    quality: Mapping[str, Any]
    departed: Sequence[Part]


@contextmanager
def drafting(identities: Table) -> Iterator[Change]:
    """The next version of `identities`, to publish after the block. A failure removes its state folder."""
    change = identities.change(SCHEMAS[IDENTITIES])
    try:
        yield change
    except Exception:
        identities.store.delete_folder(change.state_folder)
        raise


def write_table(store: Store, state_folder: str, name: str, rows: pl.DataFrame, shard: int = 0) -> list[Part]:
    """Write a shard's rows of one of the tables. Parts sort by shard, and each attempt has names of its own."""
    folder = f"tables/{name}" if name == IDENTITIES else f"{state_folder}/{name}"
    with PartWriter(store, folder, stored_schema(SCHEMAS[name]), f"{shard:05}-{fresh_name()}") as writer:
        for some in rows.iter_slices(_BATCH_ROWS):
            writer.write(some.cast({pl.Categorical: pl.String}))
    return writer.parts


def copy_file(store: Store, source: str, target: str) -> None:
    """Carry one of the last run's files over to this run's state folder."""
    try:
        store.copy(source, target)
    except FileNotFoundError:
        raise lost(store, source) from None


def publish(lake: Lake, change: Change, written: Written, state: Mapping[str, Any]) -> None:
    """Commit `identities`, which publishes the whole run, and then bring the other tables level with it."""
    parts = dict(written.parts)
    change.added += parts.pop(IDENTITIES)
    store, folder = lake.store, change.state_folder
    store.write_bytes(f"{folder}/{QUALITY_FILE}", json.dumps(written.quality).encode())
    checksums = checksums_of(store, folder, (SNAPSHOT_FOLDER, DEPARTED_FOLDER, BLOCKED_CELLS_FOLDER, QUALITY_FILE))
    files = {"parts": parts, "own_parts": change.added, DEPARTED_FOLDER: written.departed, "checksums": checksums}
    sizes = {"shards": written.shards, "oversize_blocks": written.oversize_blocks}
    # Whatever began before this commit is out of date once it succeeds, whichever clock gave it its name.
    earlier = [entry.path for entry in store.list(f"state/{IDENTITIES}") if entry.is_folder and entry.path != folder]
    catch_up(lake, change.commit({**state, **sizes, **files}))
    _discard_earlier_snapshots(store, earlier)


def catch_up(lake: Lake, identities: Table) -> None:
    """Bring the other tables level with `identities`, also after a run that died between its commits."""
    parts = identities.state.get("parts", {})
    behind = [table for table in map(lake.table, parts) if table.state.get(IDENTITIES) != identities.stamp]
    # They may be ahead instead, if another run has published. After this check, their own commits detect that.
    if behind and lake.table(IDENTITIES).stamp != identities.stamp:
        raise TransientError(f"another run changed the table `{IDENTITIES}` first", "Run again.")
    for table in behind:
        change = table.change(SCHEMAS[table.name])
        for part in parts[table.name]:
            change.link(Part(*part))
        change.commit({IDENTITIES: identities.stamp}, keep=table.parts if table.name == CHANGES else ())


def read_quality(identities: Table) -> Any:
    return json.loads(identities.store.read_bytes(f"{identities.state_folder}/{QUALITY_FILE}"))


def _discard_earlier_snapshots(store: Store, state_folders: Sequence[str]) -> None:
    """Delete the snapshots of earlier runs. They are as large as the input, and hold values since deleted."""
    for folder in state_folders:
        for name in (SNAPSHOT_FOLDER, DEPARTED_FOLDER, *SCHEMAS):
            store.delete_folder(f"{folder}/{name}")
