"""What exports and couriers need from a database. `seamline_airflow` answers with Airflow's SQL hooks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from collections.abc import Generator, Iterable, Sequence
    from contextlib import AbstractContextManager
    from datetime import date

    import pyarrow as pa

    from seamline.deadline import Deadline


@dataclass(frozen=True)
class TableUpdate:
    """Delete some rows of a table, or all of them, then insert others. A table that is missing is created."""

    table: str
    columns: pa.Schema
    """Flat types only."""
    delete: Iterable[pa.Table] | None
    """The key columns of the rows to delete; None deletes every row."""
    insert: Iterable[pa.Table]


@dataclass(frozen=True)
class RowQuery:
    """The rows that a courier reads: those of a table, or else of a SQL query."""

    schema: str | None
    table: str | None
    query: str | None
    since: tuple[str, int | date] | None = None
    """Only rows in which this column is at least this value, or null."""
    first: tuple[str, bool] | None = None
    """Rows in which this column has this value come first."""
    fractions: frozenset[str] = frozenset()
    """Columns that will be read as floats or decimals."""


class Reader(Protocol):
    def columns(self, selection: RowQuery) -> dict[str, bool]:
        """Each column, and whether it can be a watermark. Call this before `rows`."""

    def rows(self, selection: RowQuery) -> Generator[pa.RecordBatch, None, None]:
        """The rows, in at least one batch. All batches have the same schema."""


class Database(Protocol):
    def reader(self, deadline: Deadline) -> AbstractContextManager[Reader]:
        """Connect in order to read. Failures are SeamlineErrors that quote no row."""

    def apply(self, schema: str | None, updates: Sequence[TableUpdate]) -> None:
        """Make all the updates in one transaction. Failures are SeamlineErrors that quote no row."""
