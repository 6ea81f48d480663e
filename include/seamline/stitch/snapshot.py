"""The files in which a run leaves its cleaned records, links and model for the next, on either engine.

Each shard has a file of `rows`, `labels`, `links`, `junk`, `counts` and `case`. The embedded engine writes one shard,
and adds its cache. A shard's `rows`, `labels` and `junk` are of one range of rows, and its `links` are those whose
second row is in that range.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.kernels.compiled import Array
from seamline.kernels.pairs import distinct
from seamline.lake import Table
from seamline.lake.parts import lost
from seamline.stitch.checksums import damaged_files
from seamline.stitch.match.model import Links, Model
from seamline.stitch.normalise.inputs import CleanedRecords
from seamline.stitch.normalise.junk import NO_KEYS
from seamline.stitch.state import SNAPSHOT_FOLDER
from seamline.stores import Store
from seamline.stores.folder import FolderStore

FORMER_NAMES = "former_names"
"""In the state that a rename leaves: the names that tables have in its `rows`. It keeps only those and the model."""
_FILES = ("rows", "labels", "links", "junk")


@dataclass(frozen=True)
class Resolution:
    """Which records a run found to be one person, and the model and links by which it did."""

    model: Model
    components: Array
    """Labels for the sets of rows that are joined by links or keys. Each set is clustered on its own."""
    links: Links
    labels: Array
    """For each row, the first row of its person."""
    oversize_blocks: dict[str, int]
    """By rule, how many blocks were over its cap, and so were chained or skipped."""


@dataclass(frozen=True)
class Snapshot:
    cleaned: CleanedRecords
    junk: pl.DataFrame
    resolution: Resolution


@dataclass(frozen=True)
class SnapshotFiles:
    state_folder: str
    sizes: Sequence[int] = ()
    """How many records each shard has, once they are written."""

    @classmethod
    def of(cls, identities: Table) -> Self:
        return cls(identities.state_folder, identities.state.get("shards", ()))

    @property
    def model(self) -> str:
        return f"{self.state_folder}/{SNAPSHOT_FOLDER}/model.npz"

    @property
    def cache(self) -> str:
        return f"{self.state_folder}/{SNAPSHOT_FOLDER}/memo.json"

    def write(self, store: Store, name: str, shard: int, rows: pa.Table | pl.DataFrame) -> None:
        table = rows if isinstance(rows, pa.Table) else rows.to_arrow(compat_level=pl.CompatLevel.oldest())
        self.stream(store, name, shard, table.schema, [table])

    def write_rows(self, store: Store, shard: int, cleaned: CleanedRecords) -> None:
        rows = {"identity": cleaned.identities, "fingerprint": cleaned.fingerprints, "packed": cleaned.packed}
        self.write(store, "rows", shard, pa.table(rows))

    def write_labels(self, store: Store, shard: int, components: Array, labels: Array) -> None:
        self.write(store, "labels", shard, pa.table({"component": components, "label": labels}))

    def stream(self, store: Store, name: str, shard: int, schema: pa.Schema, pieces: Iterable[pa.Table]) -> None:
        with store.create(self._path(name, shard)) as file, pa.ipc.new_file(file, schema) as writer:
            for piece in pieces:
                writer.write_table(piece)

    def read(self, store: Store, name: str, shard: int, columns: Sequence[str] = ()) -> pa.Table:
        path = self._path(name, shard)
        try:
            if not columns:
                return pa.ipc.open_file(pa.py_buffer(_content(store, path))).read_all()
            with store.open(path) as file:
                fields = list(map(pa.ipc.open_file(file).schema.get_field_index, columns))
                return pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=fields)).read_all()
        except FileNotFoundError:
            raise lost(store, path) from None

    def each(self, store: Store, name: str, columns: Sequence[str] = ()) -> Iterator[pa.Table]:
        return (self.read(store, name, shard, columns) for shard in range(len(self.sizes)))

    def case_sensitive(self, store: Store) -> Array:
        """The keys whose spellings the run told apart, in order."""
        return distinct(pa.concat_tables(self.each(store, "case"))["key"].to_numpy())

    @property
    def starts(self) -> Array:
        """Each shard's first row."""
        return np.cumsum([0, *self.sizes[:-1]], dtype=np.int32)

    def _path(self, name: str, shard: int) -> str:
        return f"{self.state_folder}/{SNAPSHOT_FOLDER}/{name}-{shard:05}.arrow"


def _content(store: Store, path: str) -> bytes | mmap:
    """A file's bytes. A local file is mapped, which copies nothing."""
    with store.open(path) as file:
        return mmap(file.fileno(), 0, access=ACCESS_READ) if isinstance(store, FolderStore) else file.read()


@dataclass(frozen=True)
class Condition:
    """Which of the last run's files can be relied on."""

    identities: Table
    damaged: list[str]
    """Paths in the state folder."""

    @classmethod
    def of(cls, identities: Table) -> Self:
        return cls(identities, damaged_files(identities))

    def has(self, *names: str) -> bool:
        """Whether the snapshot's files of these names are whole, for every shard."""
        if any(path.startswith(f"{SNAPSHOT_FOLDER}/{name}") for path in self.damaged for name in names):
            return False
        # Without checksums, as version 0.1.0 left it, the model stands for the rest.
        identities = self.identities
        return "checksums" in identities.state or bool(identities.store.stat(SnapshotFiles.of(identities).model))

    @property
    def has_model(self) -> bool:
        return self.has("model", "counts")

    @property
    def has_snapshot(self) -> bool:
        return self.has_model and self.has("case-", *_FILES) and FORMER_NAMES not in self.identities.state


def read_model(identities: Table) -> Model:
    store, files = identities.store, SnapshotFiles.of(identities)
    return Model.from_bytes(store.read_bytes(files.model), pl.DataFrame(pa.concat_tables(files.each(store, "counts"))))


def read_snapshot(identities: Table) -> Snapshot:
    store, files = identities.store, SnapshotFiles.of(identities)
    rows, labels, links, junk = (pa.concat_tables(files.each(store, name)) for name in _FILES)
    found = Links.of(links).in_order() if len(files.sizes) > 1 else Links.of(links)
    components, people = labels["component"].to_numpy(), labels["label"].to_numpy()
    resolution = Resolution(read_model(identities), components, found, people, identities.state["oversize_blocks"])
    return Snapshot(CleanedRecords.of(rows, read_case_sensitive(identities)), pl.DataFrame(junk), resolution)


def read_case_sensitive(identities: Table) -> Array:
    """The keys whose spellings the last run told apart, in order."""
    if "method" not in identities.state["inputs"]:  # Version 0.1.0 ignored case.
        return NO_KEYS
    return SnapshotFiles.of(identities).case_sensitive(identities.store)
