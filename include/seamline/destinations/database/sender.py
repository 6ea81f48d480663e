"""Delivers rows to a database's tables."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import polars as pl
import pyarrow as pa

from seamline.connections import TableUpdate
from seamline.destinations.cells import flatten
from seamline.destinations.database import DatabaseSettings
from seamline.destinations.sending import ExportRun, Outgoing, Sender
from seamline.errors import DataError
from seamline.lake.spill import Spill


class DatabaseSender(Sender[DatabaseSettings]):
    """A full export replaces the table's rows. Changes are applied by key, so applying them twice does no harm."""

    def __init__(self, run: ExportRun, settings: DatabaseSettings) -> None:
        super().__init__(run, settings)
        self.place = f"{', '.join(run.export.targets)} in {settings.address}"
        self._database = run.context.connections.database(settings.database)
        self._spill = run.stack.enter_context(closing(Spill[str]()))
        self._updates: list[TableUpdate] = []

    def prepare(self, tables: list[Outgoing]) -> None:
        for outgoing in tables:
            for frame in outgoing.frames:
                if outgoing.is_changes and any(frame[column].has_nulls() for column in outgoing.key):
                    raise DataError(
                        f"a row of `{outgoing.table}` has no value in its key, {', '.join(outgoing.key)}",
                        "Leave such rows out in a query, or set the export's `key` to columns that are always filled.",
                    )
                self._spill.add(outgoing.table, flatten(frame))
            empty = flatten(outgoing.empty[:, outgoing.columns])
            delete = None if outgoing.is_whole else self._rows(outgoing.table, pl.lit(True), outgoing.key)
            insert = self._rows(outgoing.table, outgoing.is_present, empty.columns)
            self._updates.append(TableUpdate(outgoing.target, empty.to_arrow().schema, delete, insert))

    def send(self) -> dict[str, int]:
        self._database.apply(self.settings.database_schema, self._updates)
        return {"rows": sum(map(self._spill.rows, self._spill.groups))}

    def _rows(self, table: str, wanted: pl.Expr, columns: Sequence[str]) -> Iterator[pa.Table]:
        for frame in self._spill.frames(table):
            yield frame.filter(wanted).select(columns).to_arrow()
