"""Delivers rows to a database's tables."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

import polars as pl
import pyarrow as pa

from seamline.context import Context
from seamline.databases import TableUpdate
from seamline.errors import DataError
from seamline.export.cells import flatten
from seamline.export.select import Outgoing
from seamline.lake.spill import Spill


class DatabaseSender:
    """A full export replaces the table's rows. Changes are applied by key, so applying them twice does no harm."""

    def __init__(self, context: Context, name: str, stack: ExitStack) -> None:
        export = context.project.exports[name]
        self._destination = context.project.destinations[export.destination]
        assert self._destination.database
        self._database = context.connections.database(self._destination.database)
        self._spill = stack.enter_context(closing(Spill[str]()))
        self._updates: list[TableUpdate] = []
        self.warnings: list[str] = []
        self.place = f"{', '.join(map(export.target_of, export.tables))} in {self._destination.address}"

    def prepare(self, tables: list[Outgoing]) -> None:
        for outgoing in tables:
            for frame in outgoing.frames:
                if any(frame[column].has_nulls() for column in outgoing.key):
                    raise DataError(
                        f"a row of `{outgoing.table}` has no value in its key, {', '.join(outgoing.key)}",
                        "Leave such rows out in a query, or set the export's `key` to columns that are always filled.",
                    )
                self._spill.add(outgoing.table, flatten(frame))
            self._updates.append(self._update(outgoing))

    def send(self) -> dict[str, int]:
        self._database.apply(self._destination.database_schema, self._updates)
        return {"rows": sum(map(self._spill.rows, self._spill.groups)), "files": 0}

    def _update(self, outgoing: Outgoing) -> TableUpdate:
        empty = flatten(outgoing.empty[:, outgoing.columns])
        delete = None if outgoing.is_whole else self._rows(outgoing.table, pl.lit(True), outgoing.key)
        insert = self._rows(outgoing.table, outgoing.is_present, empty.columns)
        return TableUpdate(outgoing.target, empty.to_arrow().schema, delete, insert)

    def _rows(self, table: str, wanted: pl.Expr, columns: Sequence[str]) -> Iterator[pa.Table]:
        for frame in self._spill.frames(table):
            yield frame.filter(wanted).select(columns).to_arrow()
