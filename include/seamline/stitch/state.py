"""What a run keeps in the state folder of `identities`, and how it publishes that with its four tables."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from seamline.lake import Lake, Part, PartWriter, Table
from seamline.lake.blocklist import BLOCKED_CELLS_FILE
from seamline.lake.table import CACHES, stored_schema
from seamline.stitch.compiled import in_parallel
from seamline.stitch.incremental import Snapshot
from seamline.stitch.links import Links
from seamline.stitch.model import Model
from seamline.stitch.resolve import Resolution
from seamline.stitch.roster import Cleaned
from seamline.stores import Store

IDENTITIES = "identities"
CHANGES = "identity_changes"
_QUALITY_FILE = "quality.json"

_TEXT = pa.string()
_SCHEMAS = {
    IDENTITIES: pa.schema({"source_table": _TEXT, "record_key": _TEXT, "person_id": _TEXT}),
    CHANGES: pa.schema({"day": pa.date32(), "change": _TEXT, "old_id": _TEXT, "new_id": _TEXT, "records": pa.int64()}),
    "households": pa.schema({"person_id": _TEXT, "household_id": _TEXT}),
    "person_keys": pa.schema({"namespace": _TEXT, "value": _TEXT, "person_id": _TEXT}),
}
_BATCH_ROWS = 1 << 18


class Results(NamedTuple):
    """The tables and the report are made while the snapshot is being written."""

    tables: Mapping[str, Callable[[], pl.DataFrame]]
    snapshot: Snapshot
    blocked_cells: pl.DataFrame
    quality: Callable[[], Mapping[str, Any]]


def publish(lake: Lake, identities: Table, results: Results, state: Mapping[str, Any]) -> None:
    """The commit of `identities` publishes everything. The other tables then follow it."""
    change = identities.change(_SCHEMAS[IDENTITIES])
    folder = change.state_folder
    tables, snapshot, blocked_cells, quality = results

    def write(name: str) -> list[Part]:
        target = identities.folder if name == IDENTITIES else f"{folder}/{name}"
        with PartWriter(lake.store, target, stored_schema(_SCHEMAS[name])) as writer:
            for rows in tables[name]().iter_slices(_BATCH_ROWS):
                writer.write(rows.to_arrow())
        return writer.parts

    with ThreadPoolExecutor(2) as background:
        snapshot_written = background.submit(_write_snapshot, lake.store, folder, snapshot)
        report = background.submit(quality)
        parts = dict(zip(_SCHEMAS, in_parallel(write, _SCHEMAS), strict=True))
        snapshot_written.result()
    change.added += parts.pop(IDENTITIES)
    lake.store.write_bytes(f"{folder}/{_QUALITY_FILE}", json.dumps(report.result()).encode())
    with lake.store.create(f"{folder}/{BLOCKED_CELLS_FILE}") as file:
        blocked_cells.write_parquet(file)
    published = change.commit({**state, "parts": parts, "oversize_blocks": snapshot.resolution.oversize_blocks})
    catch_up(lake, published)
    _discard_earlier_snapshots(published)


def catch_up(lake: Lake, identities: Table) -> None:
    """Bring the other tables level with `identities`, also after a run that died between its commits."""
    for name, parts in identities.state.get("parts", {}).items():
        table = lake.table(name)
        if table.state.get(IDENTITIES) != identities.stamp:
            change = table.change(_SCHEMAS[name])
            for part in parts:
                change.link(Part(*part))
            change.commit({IDENTITIES: identities.stamp}, keep=table.parts if name == CHANGES else ())


def successors(lake: Lake) -> pl.DataFrame:
    """Each `old_id` that is out of use, and the `new_id` that it was merged into, if any."""
    ended = lake.table(CHANGES).scan().filter(pl.col("change").is_in(["merged", "retired"]))
    return ended.select("old_id", "new_id").collect()


def read_quality(identities: Table) -> Any:
    return json.loads(identities.store.read_bytes(f"{identities.state_folder}/{_QUALITY_FILE}"))


def read_snapshot(identities: Table) -> Snapshot | None:
    """None if it has been deleted, which only costs the next run its head start."""
    store, folder = identities.store, f"{identities.state_folder}/snapshot"
    if not store.stat(f"{folder}/model.npz"):
        return None
    rows, links, junk = (
        pa.ipc.open_file(store.read_bytes(f"{folder}/{name}.arrow")).read_all() for name in ("rows", "links", "junk")
    )
    resolution = Resolution(
        Model.from_bytes(store.read_bytes(f"{folder}/model.npz")),
        rows["component"].to_numpy(),
        Links(*(column.to_numpy() for column in links.columns)),
        rows["label"].to_numpy(),
        identities.state["oversize_blocks"],
    )
    packed = rows["packed"].chunk(0) if len(rows) else pa.array([], pa.large_string())
    return Snapshot(
        Cleaned(rows["identity"].to_numpy(), rows["fingerprint"].to_numpy(), packed), pl.DataFrame(junk), resolution
    )


def _write_snapshot(store: Store, folder: str, snapshot: Snapshot) -> None:
    cleaned, resolution = snapshot.cleaned, snapshot.resolution
    rows = {"identity": cleaned.identities, "fingerprint": cleaned.fingerprints, "packed": cleaned.packed}
    tables = {
        "rows": pa.table(rows | {"component": resolution.components, "label": resolution.labels}),
        "links": pa.table(resolution.links._asdict()),
        "junk": snapshot.junk.to_arrow(),
    }
    for name, table in tables.items():
        with store.create(f"{folder}/snapshot/{name}.arrow") as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
    store.write_bytes(f"{folder}/snapshot/model.npz", resolution.model.to_bytes())
    store.sync(skip=CACHES)  # Now, while other threads are busy, rather than at the commit.


def _discard_earlier_snapshots(identities: Table) -> None:
    """They are as large as the input, and hold values that may since have been deleted."""
    store = identities.store
    for entry in store.list(f"state/{IDENTITIES}"):
        stamp = entry.path.rpartition("/")[2]
        if stamp.isdigit() and int(stamp) < int(identities.stamp):
            files = [
                *store.walk(f"{entry.path}/snapshot"),
                *(f for name in _SCHEMAS for f in store.walk(f"{entry.path}/{name}")),
            ]
            store.delete(file.path for file in files)
