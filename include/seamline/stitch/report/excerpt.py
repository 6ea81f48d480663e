"""A few people's part of the last run's snapshot, which is read one shard at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.stitch import Stitch
from seamline.kernels.compiled import Array
from seamline.lake import Table
from seamline.stitch.cluster.constraints import Constraints, Overrides, find_overrides
from seamline.stitch.layout import RecordLayout
from seamline.stitch.match.compare import Comparer, comparer
from seamline.stitch.match.model import Model
from seamline.stitch.match.score import Links
from seamline.stitch.normalise.inputs import CleanedRecords, identities_of
from seamline.stitch.normalise.junk import blank_again
from seamline.stitch.snapshot import SnapshotFiles, read_case_sensitive


@dataclass(frozen=True)
class Excerpt:
    rows: Array
    """Among all records, in order. Everything else is by position among these."""
    labels: Array
    identities: pl.DataFrame
    compare: Comparer
    links: Links
    overrides: Overrides
    model: Model
    settings: Stitch

    @cached_property
    def edges(self) -> Array:
        """Overrides, foreign keys and then links, strongest first."""
        keyed = Constraints(self.compare.records, Overrides(), True).foreign_key_pairs
        return np.concatenate([self.overrides.same, keyed, self.links.strongest_first()])

    def name_of(self, position: int) -> str:
        return "{}:{}".format(*self.identities.row(position)[:2])


def read_excerpt(
    identities: Table, files: SnapshotFiles, settings: Stitch, layout: RecordLayout, of: Sequence[int]
) -> Excerpt:
    """The people whom the rows in `of` belong to."""
    store, members = identities.store, _members(identities, files, of)
    rows, cleaned = members["row"].to_numpy(), CleanedRecords.of(members, read_case_sensitive(identities))
    records = cleaned.records(layout)
    for junk in files.each(store, "junk"):
        blank_again(records, pl.DataFrame(junk), rows)
    is_held = pl.col("value").is_in(pl.Series(records.cells.values.ravel()).implode())
    counts = pl.concat(pl.DataFrame(some).filter(is_held) for some in files.each(store, "counts"))
    model = Model.from_bytes(store.read_bytes(files.model), counts)
    model.frequencies.apply(records)
    return Excerpt(
        rows,
        members["label"].to_numpy(),
        named(identities, cleaned.identities),
        comparer(records, model.frequencies, settings),
        Links.concatenate([Links.of(links).between(rows) for links in files.each(store, "links")]).in_order(),
        find_overrides(settings, cleaned)[0],
        model,
        settings,
    )


def named(identities: Table, wanted: Array) -> pl.DataFrame:
    """The table's rows for these identities, in their order."""
    found = [pl.DataFrame(identities.schema.empty_table()).with_columns(identity=wanted[:0])]
    for batch in map(pl.DataFrame, identities.batches() if len(wanted) else ()):
        hashes = pl.Series(identities_of(batch["source_table"], batch["record_key"]))
        found.append(batch.with_columns(identity=hashes).filter(hashes.is_in(pl.Series(wanted).implode())))
    return pl.concat(found).sort("identity").drop("identity")


def _members(identities: Table, files: SnapshotFiles, of: Sequence[int]) -> pa.Table:
    """The snapshot's rows, each with its number as `row`."""
    store, shards = identities.store, list(enumerate(files.starts))

    def labels(shard: int) -> Array:
        return np.asarray(files.read(store, "labels", shard, ["label"])["label"])

    own = {shard: [row - start for row in of if 0 <= row - start < files.sizes[shard]] for shard, start in shards}
    people = np.concatenate([labels(shard)[rows] for shard, rows in own.items() if rows])
    found = []
    for shard, start in shards:
        if len(rows := np.flatnonzero(np.isin(held := labels(shard), people))):
            members = files.read(store, "rows", shard).take(rows)
            found.append(members.append_column("row", [start + rows]).append_column("label", [held[rows]]))
    return pa.concat_tables(found)
