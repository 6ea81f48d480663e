"""The rows of tagged tables as the customer 360 reads them: each with its person, and with junk blanked."""

from functools import cached_property

import polars as pl
import pyarrow as pa

from seamline.config.project import TaggedTable
from seamline.lake.blocklist import blocked_cells
from seamline.lake.record_key import as_text, record_key
from seamline.sql.layout import tagged_columns
from seamline.sql.people import with_person
from seamline.sql.snapshot import Snapshot

PERSON = "_person"
KEY = "_key"
INSTANT = pl.Datetime("us", "UTC")
ROWS_AT_ONCE = 3_000_000


def pieces(person_column: str, rows: int) -> list[pl.Expr]:
    """Filters that cut a table into pieces that fit in memory, each with all the rows of its people."""
    count = rows // ROWS_AT_ONCE + 1
    return [pl.col(person_column).hash() % count == n for n in range(count)] if count > 1 else [pl.lit(True)]


class Source:
    """One tagged table."""

    def __init__(self, snapshot: Snapshot, tagged: TaggedTable, junk: pl.DataFrame) -> None:
        self.name = tagged.name
        self.tagged = tagged
        self.table = snapshot[tagged.name]
        self._people = snapshot["identities" if tagged.is_stitched else "person_keys"]
        self._zone = snapshot.lineage.project.timezone
        self._junk = junk.filter(pl.col("source_table") == tagged.name)

    def rows(self) -> pl.LazyFrame:
        rows = with_person(self.table, self.tagged, self._people, PERSON)
        return self.without_junk(rows) if self.tagged.is_stitched else rows

    def junk_rows(self, columns: list[str]) -> pl.LazyFrame:
        """The rows that have junk in any of these columns, as they were given."""
        keys = self._junk.filter(pl.col("column").is_in(columns))["record_key"]
        rows = with_person(self.table, self.tagged, self._people, PERSON)
        return rows.filter(self.key.is_in(keys.implode())) if len(keys) else rows.clear()

    def without_junk(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.with_columns(self.key.alias(KEY)).with_columns(
            pl.when(~pl.col(KEY).is_in(cells["record_key"].implode())).then(pl.col(column)).alias(column)
            for (column,), cells in self._junk.group_by("column")
        )

    @property
    def key(self) -> pl.Expr:
        return record_key(self.tagged.key, self.table.schema)

    def columns(self, tag: str, label: str | None = None) -> list[str]:
        return tagged_columns(self.tagged, tag, label)

    def type_of(self, column: str) -> pa.DataType:
        return self.table.schema.field(column).type

    def text(self, column: str) -> pl.Expr:
        return as_text(column, self.table.schema)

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
        local = midnight.dt.replace_time_zone(self._zone, ambiguous="earliest", non_existent="null")
        return pl.coalesce(local.dt.convert_time_zone("UTC"), midnight.dt.replace_time_zone("UTC"))


class Sources:
    def __init__(self, snapshot: Snapshot) -> None:
        self.project = snapshot.lineage.project
        self.identities = snapshot["identities"]
        self.snapshot = snapshot

    @cached_property
    def stitched(self) -> list[Source]:
        return self.of([table for table in self.project.tagged_tables if table.is_stitched])

    def of(self, tables: list[TaggedTable]) -> list[Source]:
        return [Source(self.snapshot, table, self._junk) for table in tables]

    @cached_property
    def _junk(self) -> pl.DataFrame:
        return blocked_cells(self.identities)
