"""What the embedded engine adds to a snapshot, so that its next run need look only at the records that change."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from seamline.kernels.compiled import Array
from seamline.lake import Table
from seamline.stitch.keys import Keys
from seamline.stitch.snapshot import SnapshotFiles
from seamline.stitch.traits import Traits
from seamline.stores import Store


@dataclass(frozen=True)
class Memo:
    """It is stored with the records' `Keys`, which are ready much sooner."""

    origins: Array
    updated: Array
    birthdates: pl.DataFrame
    traits: Traits
    under_merging: dict[str, int]


def write_keys(store: Store, files: SnapshotFiles, rules: list[str], columns: Iterable[Array]) -> None:
    """One column after the other."""
    schema = pa.schema({"key": pa.uint32()}, {"rules": json.dumps(rules)})
    files.stream(store, "keys", 0, schema, (pa.table([keys], schema=schema) for keys in columns))


def read_keys(identities: Table) -> Keys:
    files = SnapshotFiles.of(identities)
    table, records = files.read(identities.store, "keys", 0), sum(files.sizes)
    rules = json.loads(table.schema.metadata[b"rules"])
    columns = (table["key"].slice(place * records, records) for place in range(len(rules)))
    return Keys(rules, [keys.to_numpy() for keys in columns])


def write_memo(store: Store, files: SnapshotFiles, memo: Memo) -> None:
    rows = {"origin": memo.origins, "updated": memo.updated, "home": memo.traits.homes, "mixed": memo.traits.mixed}
    files.write(store, "notes", 0, pa.table(rows))
    files.write(store, "birthdates", 0, memo.birthdates)
    files.write(store, "owners", 0, memo.traits.key_owners)
    store.write_bytes(files.memo, json.dumps(memo.under_merging).encode())


def read_memo(identities: Table) -> Memo | None:
    """None after a run on Spark, or once the table's rows are no longer the snapshot's."""
    store, files = identities.store, SnapshotFiles.of(identities)
    if not (identities.is_as_written and store.stat(files.memo)):
        return None
    origins, updated, homes, mixed = (column.to_numpy() for column in files.read(store, "notes", 0).columns)
    birthdates, owners = (pl.DataFrame(files.read(store, name, 0)) for name in ("birthdates", "owners"))
    return Memo(origins, updated, birthdates, Traits(homes, mixed, owners), json.loads(store.read_bytes(files.memo)))
