"""Finds records and people in the result of the last run. It reads one shard of the snapshot at a time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from seamline.context import Context
from seamline.errors import ConfigError, DataError
from seamline.kernels.compiled import Array, slices
from seamline.lake import Lake, Table
from seamline.lake.record_key import as_text, record_key
from seamline.stitch.cluster.constraints import identities_named
from seamline.stitch.ids.merged import current_ids
from seamline.stitch.layout import RecordLayout
from seamline.stitch.normalise.inputs import CleanedRecords
from seamline.stitch.normalise.junk import blank_again, hashes_as_cleaned
from seamline.stitch.report.excerpt import Excerpt, named, read_excerpt
from seamline.stitch.snapshot import SnapshotFiles, has_snapshot
from seamline.stitch.state import IDENTITIES
from seamline.stitch.step import stitched_tables, tags_digest

_BATCH_ROWS = 250_000


def published_identities(lake: Lake) -> Table:
    identities = lake.table(IDENTITIES)
    if not identities.exists:
        raise DataError("nothing has been stitched yet", "Run `seamline run --through stitch` first.")
    return identities


class Stitched:
    """The last run's records, as Stitch saw them."""

    def __init__(self, context: Context) -> None:
        self.project = context.project
        self.layout = RecordLayout.fitting(table.tags for table in stitched_tables(self.project))
        self._lake = context.lake
        self._identities = published_identities(context.lake)

    @cached_property
    def _files(self) -> SnapshotFiles:
        if self._identities.state["inputs"]["tags"] == tags_digest(self.project) and has_snapshot(self._identities):
            return SnapshotFiles.of(self._identities)
        raise DataError("the last stitch is out of date with the project's tags", "Run `seamline refit`.")

    def excerpt(self, rows: Sequence[int]) -> Excerpt:
        """All that is known of the people whom these rows belong to."""
        return read_excerpt(self._identities, self._files, self.project.stitch, self.layout, rows)

    def rows_of(self, references: Sequence[str]) -> list[int]:
        """The rows, in order, of those that exist of these records, each written TABLE:KEY."""
        wanted = identities_named(references)
        shards = zip(self._files.starts, self._files.each(self._lake.store, "rows", ["identity"]), strict=True)
        return [int(start + row) for start, rows in shards for row in np.flatnonzero(np.isin(rows["identity"], wanted))]

    def row_of(self, reference: str) -> int:
        """The row of TABLE:KEY, or of a KEY that only one table has."""
        tables = [table.name for table in stitched_tables(self.project)]
        table, _, key = reference.partition(":")
        names = [reference] if key and table in tables else [f"{table}:{reference}" for table in tables if reference]
        if len(rows := self.rows_of(names)) != 1:
            cause = "several tables have that key" if rows else "no stitched record has that key"
            raise ConfigError(cause, f"Write a record as TABLE:KEY, where TABLE is one of: {', '.join(tables)}.")
        return rows[0]

    def current_id(self, person_id: str) -> str | None:
        """The id itself if it is in use, or else the one that it has been merged into, if any."""
        current = current_ids(self._lake, [person_id])[person_id]
        return current if current != person_id or len(self._members([person_id])) else None

    def holders_of(self, kind: str, value: str) -> list[str]:
        """The people with this email or phone, however it is written. Junk belongs to nobody."""
        if not (wanted := hashes_as_cleaned([value], kind, self.project.country)[0]):
            return []
        found = np.concatenate(list(self._holding(self.layout.of_kind(kind), wanted)))
        return sorted(named(self._identities, found)["person_id"].unique())

    def _holding(self, slots: list[int], value: np.uint64) -> Iterator[Array]:
        """The identities of the records with this value."""
        store = self._lake.store
        for shard, start in enumerate(self._files.starts):
            cleaned, junk = (
                CleanedRecords.of(self._files.read(store, "rows", shard)),
                self._files.read(store, "junk", shard),
            )
            for batch in slices(len(cleaned.identities), _BATCH_ROWS):
                rows = np.arange(batch.start, batch.stop)
                records = cleaned.records(self.layout, rows)
                blank_again(records, pl.DataFrame(junk), start + rows)
                yield cleaned.identities[batch][(records.cells.values[:, slots] == value).any(axis=1)]

    def _members(self, person_ids: Iterable[str]) -> pl.DataFrame:
        return self._identities.scan().filter(pl.col("person_id").is_in(list(person_ids))).collect(engine="streaming")

    def source_rows(self, person_ids: Iterable[str]) -> pl.DataFrame:
        """These people's records, with their tagged values as their tables now have them."""
        members = self._members(person_ids)
        frames = [members.clear()]
        for tagged in stitched_tables(self.project):
            table, own = self._lake.table(tagged.name), members.filter(source_table=tagged.name)
            if len(own):
                columns = {column: tags[0] for column, tags in tagged.tags.items() if column in table.schema.names}
                repeated = [tag for tag in columns.values() if list(columns.values()).count(tag) > 1]
                values = {
                    f"{tag} ({column})" if tag in repeated else tag: as_text(column, table.schema)
                    for column, tag in columns.items()
                }
                rows = table.scan().select(record_key(tagged.key, table.schema), **values)
                rows = rows.filter(pl.col("record_key").is_in(own["record_key"].implode()))
                frames.append(own.join(rows.collect(engine="streaming"), on="record_key", how="left"))
        found = pl.concat(frames, how="diagonal").sort("person_id", "source_table", "record_key")
        return found.select("person_id", pl.exclude("person_id"))
