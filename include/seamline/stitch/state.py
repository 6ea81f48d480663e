"""What a run keeps in the state folder of `identities`, and how it publishes that with its tables."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from seamline.errors import TransientError
from seamline.lake import Change, Lake, Part, PartWriter, Table
from seamline.lake.parts import fresh_name
from seamline.lake.table import stored_schema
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
_QUALITY_FILE = "quality.json"
_BATCH_ROWS = 1 << 16


class Written(NamedTuple):
    """A run whose tables, blocked cells and snapshot are in the lake, and do not count yet."""

    parts: Mapping[str, list[Part]]
    shards: list[int]
    """How many records each shard of the snapshot has."""
    oversize_blocks: Mapping[str, int]
    quality: Mapping[str, Any]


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


def publish(lake: Lake, change: Change, written: Written, state: Mapping[str, Any]) -> None:
    """Commit `identities`, which publishes the whole run, and then bring the other tables level with it."""
    parts = dict(written.parts)
    change.added += parts.pop(IDENTITIES)
    lake.store.write_bytes(f"{change.state_folder}/{_QUALITY_FILE}", json.dumps(written.quality).encode())
    sizes = {"shards": written.shards, "oversize_blocks": written.oversize_blocks}
    published = change.commit({**state, **sizes, "parts": parts, "own_parts": change.added})
    catch_up(lake, published)
    _discard_earlier_snapshots(published)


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
    return json.loads(identities.store.read_bytes(f"{identities.state_folder}/{_QUALITY_FILE}"))


def _discard_earlier_snapshots(identities: Table) -> None:
    """Delete the snapshots of earlier runs. They are as large as the input, and hold values since deleted."""
    store = identities.store
    for entry in store.list(f"state/{IDENTITIES}"):
        stamp = entry.path.rpartition("/")[2]
        if stamp.isdigit() and int(stamp) < int(identities.stamp):
            for name in (SNAPSHOT_FOLDER, *SCHEMAS):
                store.delete_folder(f"{entry.path}/{name}")
