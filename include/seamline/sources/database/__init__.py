"""Rows of a table or a query in a database."""

from datetime import date, datetime, timedelta
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, NonNegativeInt, model_validator

from seamline.config.base import ConnectionName, Duration
from seamline.config.couriers import PullCourier, Source
from seamline.config.templates import SAMPLE_DAY, has_placeholders, render


def _query(text: str) -> str:
    render(text, {"day": SAMPLE_DAY})
    return text.strip().rstrip(";")


class DatabaseCourier(PullCourier):
    transport: ClassVar[str] = "database"

    database: ConnectionName
    """An Airflow connection to PostgreSQL or Snowflake."""
    database_schema: str | None = Field(default=None, alias="schema")
    """The schema that holds the table. By default, the connection's own."""
    table: str | None = None
    """The table or view to read."""
    query: Annotated[str, AfterValidator(_query)] | None = None
    """A SELECT in the database's own dialect, instead of `table`. '{{day}}' is the run's day."""
    watermark: str | None = None
    """A time or a number that rises whenever a row changes; only rows from the last one loaded on are read."""
    overlap: Duration = timedelta(hours=1)
    """How far before a time watermark to read again, for transactions that committed late."""
    overlap_ids: NonNegativeInt = 1000
    """The same for a watermark that is a number."""
    start: datetime | date | int | None = None
    """The watermark to begin at. By default the first pull reads every row."""

    @property
    def watermark_column(self) -> str | None:
        return self.watermark

    @property
    def is_dated(self) -> bool:
        return has_placeholders(self.query or "")

    @property
    def cursor_scope(self) -> tuple[Any, ...]:
        return self.database, self.database_schema, self.table, self.query, self.watermark, str(self.start)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("a database courier reads either a `table` or a `query`. Give exactly one.")
        if self.query and self.database_schema:
            raise ValueError("`schema` goes with `table`. Name the schema in the query.")
        return self


SOURCE = Source(DatabaseCourier, "seamline.sources.database.download:pull_database", title="Database")
