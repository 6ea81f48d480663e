"""Finds records and people in the result of the last run, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import polars as pl

from seamline.config.project import TaggedTable
from seamline.context import Context
from seamline.errors import ConfigError, DataError
from seamline.identifiers.phone import without_country
from seamline.identifiers.text import PLACEHOLDER
from seamline.lake import Lake, Table
from seamline.lake.blocklist import BLOCKED_CELLS_SCHEMA, blocked_cells
from seamline.lake.record_key import as_text, record_key
from seamline.stitch.ids.merged import current_ids
from seamline.stitch.normalise import cleaners
from seamline.stitch.normalise.cleaners import TaggedColumns, TaggedRows, Tags
from seamline.stitch.records import RecordLayout
from seamline.stitch.report.excerpt import find_rows
from seamline.stitch.snapshot import Condition, SnapshotFiles
from seamline.stitch.state import IDENTITIES, POSSIBLE_MATCHES
from seamline.stitch.step import stitched_tables, tags_digest

_CLEANERS = {"email": cleaners.emails, "phone": cleaners.phones}
_MOST_MATCHES = 10


class PossibleMatch(NamedTuple):
    """One of a person's records, and somebody else's that came close to joining it. Each is written TABLE:KEY."""

    record: str
    other_record: str
    other_person_id: str
    probability: float
    reason: str


def published_identities(lake: Lake) -> Table:
    identities = lake.table(IDENTITIES)
    if not identities.exists:
        raise DataError("nothing has been stitched yet", "Run `seamline run --through stitch` first.")
    return identities


class Stitched:
    """The result of a project's last stitch."""

    def __init__(self, context: Context) -> None:
        self.project = context.project
        self.layout = RecordLayout.fitting(table.tags for table in stitched_tables(self.project))
        self._lake = context.lake
        self.identities = published_identities(context.lake)

    @property
    def can_explain(self) -> bool:
        """Whether the last run's snapshot is whole, and can be read with the project's tags."""
        return self._has_same_tags and self._has_snapshot

    @property
    def _has_same_tags(self) -> bool:
        return bool(self.identities.state["inputs"]["tags"] == tags_digest(self.project))

    @cached_property
    def _has_snapshot(self) -> bool:
        return Condition.of(self.identities).has_snapshot

    @cached_property
    def snapshot(self) -> SnapshotFiles:
        if not self._has_same_tags:
            cause = "since the last stitch, the project's `country`, a table's tags or key, or Seamline has changed"
            raise DataError(cause, "Run `seamline refit`.")
        if not self._has_snapshot:
            raise DataError("the last stitch's snapshot is missing or damaged", "Run `seamline run --through stitch`.")
        return SnapshotFiles.of(self.identities)

    def rows_of(self, references: Sequence[str]) -> list[int]:
        """The rows, in order, of those that exist of these records, each written TABLE:KEY."""
        return list(map(int, find_rows(self._lake.store, self.snapshot, references)))

    def row_of(self, reference: str, which: str = "that") -> int:
        """The row of TABLE:KEY, or of a KEY that only one table has. An error says `which` key it is."""
        tables = [table.name for table in stitched_tables(self.project)]
        table, _, key = reference.partition(":")
        names = [reference] if key and table in tables else [f"{table}:{reference}" for table in tables if reference]
        if len(rows := self.rows_of(names)) != 1:
            cause = f"several tables have {which} key" if rows else f"no stitched record has {which} key"
            raise ConfigError(cause, f"Write a record as TABLE:KEY, where TABLE is one of: {', '.join(tables)}.")
        return rows[0]

    def current_id(self, person_id: str) -> str | None:
        """The id itself if it is in use, or else the one that it has been merged into, if any."""
        current = current_ids(self._lake, [person_id])[person_id]
        return current if current != person_id or len(self._members([person_id])) else None

    def holders_of(self, kind: str, value: str) -> list[str]:
        """The people with this email or phone, however it is written. Junk belongs to nobody."""
        [wanted] = self._cleaned(kind, pl.DataFrame({kind: [value]}), {kind: [kind]}).values()
        if not wanted[0] or wanted[0].startswith(PLACEHOLDER):
            return []
        people = self._holders(kind, wanted)
        if not people and kind == "phone":
            # A foreign number may have been stored with neither its calling code nor its country.
            people = self._holders(kind, pl.concat(without_country(wanted, self.project.country)).drop_nulls())
        return people

    def _holders(self, kind: str, wanted: pl.Series) -> list[str]:
        """The people with any of these cleaned values.

        It reads the tables rather than the snapshot, whose values an earlier version may have cleaned differently.
        """
        if wanted.is_empty():
            return []
        found = (cells for tagged in stitched_tables(self.project) for cells in self._cells(tagged, kind, wanted))
        cells = pl.concat([BLOCKED_CELLS_SCHEMA.to_frame(), *found], how="diagonal")
        has_key = pl.col("record_key").is_in(cells["record_key"].implode())
        cells = cells.join(blocked_cells(self.identities, has_key), on=cells.columns, how="anti")
        members = self.identities.scan().filter(has_key).collect(engine="streaming")
        return sorted(members.join(cells, on=["source_table", "record_key"])["person_id"].unique())

    def _cells(self, tagged: TaggedTable, kind: str, wanted: pl.Series) -> Iterator[pl.DataFrame]:
        """The table's cells that hold one of the wanted values, shaped like `blocked_cells`."""
        table, columns = self._lake.table(tagged.name), TaggedColumns(tagged.tags)
        if not columns.of(kind):
            return
        read = columns.of(kind, "country")
        for batch in table.batches(list(dict.fromkeys([*tagged.key, *read]))):
            tags = {name: tagged.tags[name] for name in read if name in batch.schema.names}
            rows = pl.DataFrame(batch)
            texts = rows.select(as_text(name, batch.schema) for name in tags)
            for column, values in self._cleaned(kind, texts, tags).items():
                keys = rows.filter(values.is_in(wanted.implode())).select(record_key(tagged.key, batch.schema))
                yield keys.with_columns(source_table=pl.lit(tagged.name), column=pl.lit(column))

    def _cleaned(self, kind: str, rows: pl.DataFrame, tags: Tags) -> dict[str, pl.Series]:
        """Each column of emails or phones, as Stitch cleans it."""
        tagged = TaggedRows(rows.fill_null(""), TaggedColumns(tags), self.project.country)
        return dict(zip(tagged.columns.of(kind), (values for _, values in _CLEANERS[kind](tagged)), strict=True))

    def _members(self, person_ids: Iterable[str]) -> pl.DataFrame:
        return self.identities.scan().filter(pl.col("person_id").is_in(list(person_ids))).collect(engine="streaming")

    def possible_matches(self, person_ids: Sequence[str]) -> list[PossibleMatch]:
        """The likeliest of the close calls that left these people apart from others."""
        table = self._lake.table(POSSIBLE_MATCHES)
        if not table.exists:
            return []

        def seen_from(own: str, other: str) -> pl.LazyFrame:
            rows = table.scan().filter(~pl.col("joined"), pl.col(f"{own}person_id").is_in(list(person_ids)))
            record, other_record = (
                pl.format("{}:{}", f"{end}source_table", f"{end}record_key") for end in (own, other)
            )
            names = {"record": record, "other_record": other_record, "other_person_id": pl.col(f"{other}person_id")}
            return rows.with_columns(**names).select(PossibleMatch._fields)

        found = pl.concat([seen_from("", "other_"), seen_from("other_", "")]).collect(engine="streaming")
        likeliest = found.sort("probability", "record", "other_record", descending=[True, False, False])
        return [PossibleMatch(*row) for row in likeliest.head(_MOST_MATCHES).rows()]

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
        verdict = [name for name in ("confidence", "reason") if name in members.columns]  # Version 0.1.0 had neither.
        return found.select("person_id", pl.exclude("person_id", *verdict), *verdict)
