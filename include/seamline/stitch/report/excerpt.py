"""Reads a few people back from a snapshot, one shard at a time, ready to be compared again."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.sections import Stitch
from seamline.kernels.compiled import Array
from seamline.stitch.cluster.constraints import identities_named
from seamline.stitch.match.compare import comparer
from seamline.stitch.match.frequencies import needed_by
from seamline.stitch.match.model import Links, Model
from seamline.stitch.normalise.inputs import CleanedRecords
from seamline.stitch.normalise.junk import blank_again
from seamline.stitch.records import RecordLayout
from seamline.stitch.snapshot import SnapshotFiles
from seamline.stores import Store


class Excerpt:
    """Some rows of a snapshot. A record is known here by its position among `rows`, which are in order."""

    def __init__(
        self,
        store: Store,
        files: SnapshotFiles,
        rows: Array,
        layout: RecordLayout,
        settings: Stitch,
        case_sensitive: Array,
    ) -> None:
        self.rows, self.settings = rows, settings
        self.labels = _taken(store, files, "labels", rows)["label"].to_numpy()
        self.cleaned = CleanedRecords.of(_taken(store, files, "rows", rows), case_sensitive)
        self.records = self.cleaned.records(layout)
        for junk in files.each(store, "junk"):
            blank_again(self.records, pl.DataFrame(junk), rows)
        is_held = needed_by(self.records)
        counts = pl.concat(pl.DataFrame(some).filter(is_held) for some in files.each(store, "counts"))
        model = Model.from_bytes(store.read_bytes(files.model), counts)
        model.frequencies.apply(self.records)
        self.weights, self.compare = model.weights, comparer(self.records, model.frequencies, settings)
        links = [Links.of(some).between(rows) for some in files.each(store, "links")]
        self.links = Links.concatenate(links).in_order()


def find_rows(store: Store, files: SnapshotFiles, references: Sequence[str]) -> Array:
    """The rows, in order, of those that exist of these records, each written TABLE:KEY."""
    return _rows_with(store, files, "rows", "identity", identities_named(references))


def grouped_with(store: Store, files: SnapshotFiles, rows: Array, by: str, most: float = np.inf) -> Array:
    """The rows, in order, that share a `label` or a `component` with these. Groups of over `most` are left out."""
    groups = np.unique(_taken(store, files, "labels", rows)[by])
    if most < sum(files.sizes):
        sizes = np.zeros(len(groups), np.int64)
        for labels in files.each(store, "labels", [by]):
            held = labels[by].to_numpy()
            sizes += np.bincount(np.searchsorted(groups, held[np.isin(held, groups)]), minlength=len(groups))
        groups = groups[sizes <= most]
    return _rows_with(store, files, "labels", by, groups)


def _rows_with(store: Store, files: SnapshotFiles, name: str, column: str, values: Array) -> Array:
    shards = zip(files.starts, files.each(store, name, [column]), strict=True)
    return np.concatenate([start + np.flatnonzero(np.isin(rows[column], values)) for start, rows in shards])


def _taken(store: Store, files: SnapshotFiles, name: str, rows: Array) -> pa.Table:
    """These rows, which are in order and at least one, of the files of that name."""
    shards = enumerate(zip(files.starts, np.split(rows, np.searchsorted(rows, files.starts[1:])), strict=True))
    return pa.concat_tables(files.read(store, name, n).take(own - start) for n, (start, own) in shards if len(own))
