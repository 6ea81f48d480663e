"""The rows of tagged tables as the customer 360 and consent read them: each with its person, and with junk blanked."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise

import polars as pl
import pyarrow as pa

from seamline.config.project import TaggedTable, tagged_columns
from seamline.engine import Engine, Kept, Rows
from seamline.lake.blocklist import BLOCKED_CELLS_SCHEMA, blocked_parts
from seamline.lake.record_key import as_text, record_key
from seamline.sql.people import with_person
from seamline.sql.snapshot import Snapshot

PERSON = "_person"
"""The column that has a row's person id, or null."""
KEY = "_key"
"""The column that has a stitched row's record key."""
INSTANT = pl.Datetime("us", "UTC")
_JUNK, _ROW = "_junk", "_position"
_MEMBERS = pl.DataFrame(schema=dict.fromkeys(("source_table", "record_key", "person_id"), pl.String))
_NOTES = pl.DataFrame(schema={**BLOCKED_CELLS_SCHEMA, "person_id": pl.String})


@dataclass(frozen=True)
class TaggedSchema:
    """What the columns of one tagged table mean."""

    tagged: TaggedTable
    schema: pa.Schema
    zone: str

    @property
    def name(self) -> str:
        return self.tagged.name

    @property
    def is_feed(self) -> bool:
        return "_day" in self.schema.names and "_row" in self.schema.names

    @property
    def key(self) -> pl.Expr:
        return record_key(self.tagged.key, self.schema)

    @property
    def recency(self) -> pl.Expr:
        """When each record last changed, as far as that is known."""
        dates = [*self.columns("update-dt"), *self.tagged.updated, *self.columns("create-dt")]
        instants = map(self.instant, [*dates, "_day"] if self.is_feed else dates)
        return pl.coalesce(*(each for each in instants if each is not None), pl.lit(None, INSTANT))

    def columns(self, tag: str, label: str | None = None) -> list[str]:
        return tagged_columns(self.tagged, tag, label)

    def type_of(self, column: str) -> pa.DataType:
        return self.schema.field(column).type

    def text(self, column: str) -> pl.Expr:
        return as_text(column, self.schema)

    def word(self, column: str) -> pl.Expr:
        """The column trimmed and in lower case; null if blank."""
        word = self.text(column).str.strip_chars().str.to_lowercase()
        return pl.when(word != "").then(word)

    def instant(self, column: str) -> pl.Expr | None:
        """A date or datetime column as an instant; None if it is neither."""
        if pa.types.is_timestamp(self.type_of(column)):
            return pl.col(column).cast(INSTANT)
        if not pa.types.is_date(self.type_of(column)):
            return None
        midnight = pl.col(column).cast(pl.Datetime("us"))
        local = midnight.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
        return pl.coalesce(local.dt.convert_time_zone("UTC"), midnight.dt.replace_time_zone("UTC"))


class TaggedReader:
    """Reads the tagged tables of one snapshot. Each table is matched with its people once, however often it is read."""

    def __init__(self, snapshot: Snapshot, engine: Engine) -> None:
        self.project = snapshot.lineage.project
        self.identities = snapshot["identities"]
        self.snapshot = snapshot
        self.engine = engine
        self.stitched = self.of([table for table in self.project.tagged_tables if table.is_stitched])
        self._read: dict[str, Kept] = {}

    @cached_property
    def members(self) -> Kept:
        """Each record's table, key and person."""
        return self.engine.read_parts(self.identities.parts, _MEMBERS).keep()

    def of(self, tables: list[TaggedTable]) -> list[TaggedSchema]:
        return [TaggedSchema(table, self.snapshot[table.name].schema, self.project.timezone) for table in tables]

    def rows(self, table: TaggedSchema) -> Rows:
        """The key and the tagged columns, with PERSON and, in a stitched table, KEY."""
        return self._kept(table).filter(pl.col(_JUNK).is_null())

    def junk_rows(self, table: TaggedSchema, columns: list[str]) -> Rows:
        """The rows that have junk in any of these columns, as they were given."""
        has_junk = pl.any_horizontal(pl.lit(False), *(pl.col(_JUNK).list.contains(column) for column in columns))
        return self._kept(table).filter(pl.col(_JUNK).is_not_null()).filter(has_junk)

    def _kept(self, schema: TaggedSchema) -> Kept:
        if schema.name not in self._read:
            self._read[schema.name] = self._with_people(schema).keep()
        return self._read[schema.name]

    def _with_people(self, schema: TaggedSchema) -> Rows:
        tagged, table = schema.tagged, self.snapshot[schema.name]
        arrival = ["_day", "_row"] if schema.is_feed else []
        rows = self.engine.read(table, [*tagged.key, *tagged.tags, *tagged.updated, *arrival])
        if not tagged.is_stitched:
            linked = with_person(rows, table, tagged, self.snapshot["person_keys"], PERSON)
            return linked.with_columns(pl.lit(None, pl.List(pl.String)).alias(_JUNK))
        is_own = pl.col("source_table") == schema.name
        junk = self.engine.read_parts(blocked_parts(self.identities), _NOTES, is_own)
        people = self.members.filter(is_own).with_columns(column=pl.lit(None, pl.String))
        named = {KEY: "record_key", PERSON: "person_id", _JUNK: "column"}
        notes = Rows.chain([people.select(**named), junk.select(**named)])
        keyed = rows.with_columns(schema.key.alias(KEY))
        return keyed.beside(notes.of_size(table.rows), pl.col(KEY), partial(_with_notes, columns=list(tagged.tags)))


def as_number(ids: pl.Series) -> pl.Series:
    """A 128-bit hash of each id. It tells ids apart as surely as their text, and is compared in a third of the time."""
    high, low = (pl.first().hash(seed).cast(pl.UInt128) for seed in (1, 2))
    return ids.to_frame().select(high * (1 << 64) + low).to_series()


def _with_notes(rows: pl.DataFrame, notes: pl.DataFrame, columns: list[str]) -> Iterator[pl.DataFrame]:
    """The rows with what Stitch noted of them: each one's person, and any columns that hold junk.

    A row with junk comes twice: once blanked, and once as it was given, with those columns listed in `_JUNK`.
    """
    keys, known = as_number(rows[KEY]).to_frame(), notes.with_columns(as_number(notes[KEY]))
    people = keys.join(known.select(KEY, PERSON).drop_nulls(), on=KEY, how="left", maintain_order="left")
    cells = keys.with_row_index(_ROW).join(known.select(KEY, _JUNK).filter(pl.col(_JUNK).is_in(columns)), on=KEY)
    rows = rows.with_columns(people[PERSON])
    blanked = (rows[column].scatter(some[_ROW], None) for (column,), some in cells.group_by(_JUNK))
    clean = rows.with_columns(*blanked, pl.lit(None, pl.List(pl.String)).alias(_JUNK))
    # polars copies a whole frame to filter it, if its columns are in chunks of different lengths.
    for start, end in pairwise(accumulate(rows.to_series().chunk_lengths(), initial=0)):
        yield clean[start:end]
    listed = cells.group_by(_ROW).agg(_JUNK)
    yield rows[listed[_ROW]].with_columns(listed[_JUNK])
