"""What an export needs from a database. `seamline_airflow` answers with Airflow's SQL hooks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    import pyarrow as pa


@dataclass(frozen=True)
class TableUpdate:
    """Delete some rows of a table, or all of them, then insert others. A table that is missing is created."""

    table: str
    columns: pa.Schema
    """Flat types only."""
    delete: Iterable[pa.Table] | None
    """The key columns of the rows to delete; None deletes every row."""
    insert: Iterable[pa.Table]


class Database(Protocol):
    def apply(self, schema: str | None, updates: Sequence[TableUpdate]) -> None:
        """Make all the updates in one transaction. Failures are SeamlineErrors that quote no row."""
