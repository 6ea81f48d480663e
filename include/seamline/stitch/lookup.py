"""Finds records and people in the result of the last run."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl

from seamline.context import Context
from seamline.errors import ConfigError, DataError
from seamline.lake import Lake, Table
from seamline.lake.record_key import as_text, record_key
from seamline.stitch.compiled import Array, slices
from seamline.stitch.incremental import Snapshot
from seamline.stitch.junk import blank_again, hashes_as_cleaned
from seamline.stitch.layout import Layout
from seamline.stitch.overrides import rows_named
from seamline.stitch.records import Records
from seamline.stitch.roster import NOT_KNOWN, identities_of
from seamline.stitch.state import IDENTITIES, read_snapshot, successors
from seamline.stitch.step import stitched_tables, tags_digest

_BATCH_ROWS = 500_000


def published_identities(lake: Lake) -> Table:
    identities = lake.table(IDENTITIES)
    if not identities.exists:
        raise DataError("nothing has been stitched yet", "Run `seamline run --through stitch` first.")
    return identities


class Stitched:
    """The last run's records, as Stitch saw them."""

    def __init__(self, context: Context) -> None:
        self.project = context.project
        self.layout = Layout.fitting(table.tags for table in stitched_tables(self.project))
        self._lake = context.lake
        self._identities = published_identities(context.lake)

    @cached_property
    def snapshot(self) -> Snapshot:
        is_current = self._identities.state["inputs"]["tags"] == tags_digest(self.project)
        if is_current and (snapshot := read_snapshot(self._identities)):
            return snapshot
        raise DataError("the last stitch is out of date with the project's tags", "Run `seamline refit`.")

    @cached_property
    def identities(self) -> pl.DataFrame:
        """In the snapshot's order."""
        stored = self._identities.scan().collect()
        return stored[np.argsort(identities_of(stored["source_table"], stored["record_key"]))]

    def records(self, rows: Array) -> Records:
        """The rows, which must be in order, without their junk."""
        records = self.snapshot.cleaned.records(self.layout, rows)
        blank_again(records, self.snapshot.junk, rows)
        return records

    def name_of(self, row: int) -> str:
        return "{}:{}".format(*self.identities.row(row)[:2])

    def row_of(self, reference: str) -> int:
        """The row of TABLE:KEY, or of a KEY that only one table has."""
        tables = [table.name for table in stitched_tables(self.project)]
        table, _, key = reference.partition(":")
        names = [reference] if key and table in tables else [f"{table}:{reference}" for table in tables if reference]
        rows = [row for row in rows_named(names, self.snapshot.cleaned).tolist() if row != NOT_KNOWN]
        if len(rows) != 1:
            cause = "several tables have that key" if rows else "no stitched record has that key"
            raise ConfigError(cause, f"Write a record as TABLE:KEY, where TABLE is one of: {', '.join(tables)}.")
        return int(rows[0])

    def current_id(self, person_id: str) -> str | None:
        """The id itself if it is in use, or else the one that it has been merged into, if any."""
        merged_into = dict(successors(self._lake).rows())
        if person_id not in merged_into and person_id not in self.identities["person_id"]:
            return None
        current: str | None = person_id
        while current in merged_into:
            current = merged_into.pop(current)
        return current

    def holders_of(self, kind: str, value: str) -> list[str]:
        """The people with this email or phone, however it is written. Junk belongs to nobody."""
        wanted = hashes_as_cleaned([value], kind, self.project.country)[0]
        found = []
        for batch in slices(len(self.identities) if wanted else 0, _BATCH_ROWS):
            rows = np.arange(batch.start, batch.stop)
            found.append(rows[(self.records(rows).cells.values[:, self.layout.of_kind(kind)] == wanted).any(axis=1)])
        return sorted(self.identities["person_id"][np.concatenate(found)].unique())

    def source_rows(self, person_ids: Iterable[str]) -> pl.DataFrame:
        """These people's records, with their tagged values as their tables now have them."""
        members = self.identities.filter(pl.col("person_id").is_in(list(person_ids)))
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
                frames.append(own.lazy().join(rows, on="record_key", how="left").collect())
        found = pl.concat(frames, how="diagonal").sort("person_id", "source_table", "record_key")
        return found.select("person_id", pl.exclude("person_id"))
