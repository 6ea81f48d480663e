"""Rebuilds a derived table when what it is made from has changed, and keeps its last good version if that fails."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from importlib.metadata import version
from typing import TYPE_CHECKING, NamedTuple

import polars as pl
import pyarrow as pa
import xxhash

from seamline.config.base import suggest
from seamline.config.sections import Checks, SqlTable
from seamline.context import Context, Outcome, counted
from seamline.engine import Engine, Rows, open_engine
from seamline.errors import ConfigError, DataError, OnHoldError
from seamline.lake import Change, Table
from seamline.lake.runs import HeldError
from seamline.sql.check import nameless_columns, naming_mistakes, require_buildable
from seamline.sql.lineage import Lineage
from seamline.sql.query import Query
from seamline.sql.snapshot import Snapshot

if TYPE_CHECKING:
    from seamline.sql.engines.session import Session


def storable(schema: pa.Schema, settings: SqlTable) -> pa.Schema:
    """The schema that a result is stored with, if its columns suit a table and the table's settings."""
    for cause, remedy in naming_mistakes(schema.names):
        raise ConfigError(cause, remedy)
    for keys, columns in settings.named_columns.items():
        for column in set(columns) - set(schema.names):
            raise ConfigError(f"`{'.'.join(keys)}` names no column: `{column}`", suggest(column, schema.names))
    return pa.schema((field.name, _storable_type(field.name, field.type)) for field in schema)


def _storable_type(column: str, kind: pa.DataType) -> pa.DataType:
    if pa.types.is_null(kind):
        return pa.string()
    if pa.types.is_list(kind):
        return pa.list_(_storable_type(column, kind.value_type))
    if pa.types.is_map(kind):
        return pa.map_(_storable_type(column, kind.key_type), _storable_type(column, kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct((field.name, _storable_type(column, field.type)) for field in kind)
    if pa.types.is_duration(kind) or pa.types.is_time(kind) or pa.types.is_interval(kind):
        remedy = "Make it a number, as with datediff(a, b) or timestampdiff(SECOND, b, a), or cast it to string."
        raise ConfigError(f"the column `{column}` is an interval or a time, which a table cannot hold", remedy)
    if pa.types.is_timestamp(kind) and not kind.tz:
        raise ConfigError(
            f"the column `{column}` is a timestamp_ntz, which a table cannot hold", "Cast it to timestamp."
        )
    return kind


def require_key(engine: Engine, table: Table, change: Change, settings: SqlTable) -> None:
    """Raise unless the key is filled and unique. Records are known by it, so nobody can accept a broken one."""
    key = settings.key
    if key and (failures := failed_checks(engine, table, change, Checks(unique=(key,), not_null=key))):
        raise DataError(
            f"the key does not identify each row ({'; '.join(failures)})",
            "Filter or group the query so that it does, or choose another `key`.",
        )


def failed_checks(engine: Engine, table: Table, change: Change, checks: Checks) -> list[str]:
    count = sum(part.rows for part in change.added)
    failures = _failed_counts(table, count, checks)
    if not count:
        return failures

    def read(columns: Sequence[str]) -> Rows:
        return engine.read_parts(change.added, pl.DataFrame(change.schema.empty_table()).select(*set(columns)))

    for column in checks.not_null:
        if empty := read([column]).filter(pl.col(column).is_null()).count():
            failures.append(f"`{column}` is NULL in {empty:,} of {count:,} rows")
    for columns in checks.unique:
        if repeats := read(columns).map(pl.DataFrame.drop_nulls).repeats():
            failures.append(f"`{', '.join(columns)}` repeats in {repeats:,} of {count:,} rows")
    return failures


def _failed_counts(table: Table, count: int, checks: Checks) -> list[str]:
    failures = []
    if checks.min_rows is not None and count < checks.min_rows:
        failures.append(f"it has {count:,} rows, and min_rows is {checks.min_rows:,}")
    if checks.max_rows is not None and count > checks.max_rows:
        failures.append(f"it has {count:,} rows, and max_rows is {checks.max_rows:,}")
    limit = checks.max_change
    if limit is not None and table.rows and round(abs(count - table.rows) / table.rows, 12) > round(limit, 12):
        failures.append(f"it went from {table.rows:,} to {count:,} rows, and max_change is {limit * 100:g}%")
    return failures


class ComputedTable(NamedTuple):
    """A table that code makes rather than a query, and that is checked and published in the same way."""

    settings: object
    """The table is built again when these change."""
    rows: Callable[[Snapshot, Engine, Callable[[str], None]], Rows]
    """Its last argument takes warnings."""


def build_domain(context: Context) -> Outcome:
    """The step that builds the tables of sql/domain/."""
    lineage = Lineage(context.project)
    return build_tables(context, lineage, [name for name in lineage.files if not lineage.runs_after_stitch(name)], {})


def build_tables(
    context: Context, lineage: Lineage, queries: list[str], computed: Mapping[str, ComputedTable]
) -> Outcome:
    """Bring the tables of these SQL files, and the computed ones, up to date."""
    require_buildable(lineage, queries)
    with open_engine(context) as engine, closing(_Builder(context, lineage, engine, computed)) as builder:
        for table in lineage.in_order([*computed, *queries]):
            builder.bring_up_to_date(table)
    counts = {"built": len(builder.built), "unchanged": len(builder.unchanged), "held": len(builder.held)}
    parts = [f"{name} {counted(rows, 'row')}" for name, rows in builder.built.items()]
    parts += [f"{counts[state]} {state}" for state in ("unchanged", "held") if counts[state]]
    return Outcome(", ".join(parts) or "no tables to build", counts, builder.warnings)


class _Builder:
    def __init__(
        self, context: Context, lineage: Lineage, engine: Engine, computed: Mapping[str, ComputedTable]
    ) -> None:
        self.built: dict[str, int] = {}
        self.unchanged: list[str] = []
        self.held: list[str] = []
        self.warnings: list[str] = []
        self._context = context
        self._lineage = lineage
        self._snapshot = Snapshot(context.lake, lineage)
        self._engine = engine
        self._computed = computed
        self._session: Session | None = None
        self._exported = {table for export in context.project.exports.values() for table in export.tables}
        self._versions = [version(name) for name in ("seamline", "phonenumberslite")]

    def close(self) -> None:
        if self._session:
            self._session.close()

    def bring_up_to_date(self, name: str) -> None:
        fingerprint = self._fingerprint(name)
        try:
            if self._snapshot[name].state.get("fingerprint") == fingerprint:
                self.unchanged.append(name)
            else:
                self._build(name, fingerprint)
        except HeldError as error:
            if name in self._lineage.tagged and not self._snapshot[name].exists:
                raise OnHoldError(f"{error.cause}, and Stitch has no earlier version to use", error.remedy) from None
            self._note_hold(name, str(error))
        except (ConfigError, DataError) as error:
            self._hold_or_raise(name, error)
        else:
            self._context.lake.holds.clear(name)

    def _hold_or_raise(self, name: str, error: ConfigError | DataError) -> None:
        """A table that cannot be made stops only the exports that depend on it, unless people are made from it."""
        file = self._lineage.files.get(name)
        error.locate(file=str(file.path.relative_to(self._context.project.root)) if file else name)
        if not file or name in self._lineage.tagged:
            raise error
        reason = f"`{name}` could not be built: {error}"
        self._context.lake.holds.block(name, reason.rstrip("."))
        self._note_hold(name, reason)

    def _note_hold(self, name: str, reason: str) -> None:
        self.held.append(name)
        self.warnings.append(reason)

    def _fingerprint(self, name: str) -> str:
        """A hash of all that the table depends on. While it stays the same, building again would change nothing."""
        return xxhash.xxh3_128_hexdigest(repr((self._definition(name), self._made_from(name))).encode())

    def _made_from(self, name: str) -> dict[str, str]:
        return {source: self._snapshot[source].stamp for source in sorted(self._lineage.inputs(name))}

    def _definition(self, name: str) -> str:
        """What the table depends on, besides the rows of its inputs."""
        project, query = self._context.project, self._lineage.query(name)
        inputs = sorted(self._lineage.inputs(name))
        definition = [
            [(table, self._snapshot[table].schema.types, self._lineage.tagged.get(table)) for table in inputs],
            query.text if query else self._computed[name].settings,
            self._context.day if query and query.uses_day else None,
            self._settings(name).model_dump(),
            bool(query) and name in self._exported,
            project.timezone,
            self._versions,
        ]
        return json.dumps(definition, default=repr)

    def _build(self, name: str, fingerprint: str) -> None:
        table, settings = self._snapshot[name], self._settings(name)
        if query := self._lineage.query(name):
            for mistake in nameless_columns(query):
                raise mistake
            change = self._write_query(name, query)
        else:
            rows = self._computed[name].rows(self._snapshot, self._engine, self.warnings.append)
            change = table.change(storable(rows.empty.to_arrow().schema, settings))
            change.added += self._engine.write(rows, table.folder, change.schema)
        try:
            require_key(self._engine, table, change, settings)
            if failures := failed_checks(self._engine, table, change, settings.checks):
                reason = f"`{name}` failed its checks ({'; '.join(failures)})"
                self._context.lake.holds.require_acceptance(name, fingerprint, reason)
        except (ConfigError, DataError):
            table.store.delete(part.path for part in change.added)
            table.store.delete_folder(change.state_folder)
            raise
        state = {"fingerprint": fingerprint, "made_from": self._made_from(name)}
        self._snapshot.advance(change.commit(state))
        self.built[name] = self._snapshot[name].rows

    def _write_query(self, name: str, query: Query) -> Change:
        # These are slow to import, so a step with no query to run never does.
        from seamline.sql.engines import open_session
        from seamline.sql.engines.failures import OutOfMemoryError

        session = self._session = self._session or open_session(self._snapshot, self._context.now, self._engine)
        table, after_stitch = self._snapshot[name], self._lineage.runs_after_stitch(name)

        def write() -> Change:
            schema, frame = session.plan(query, after_stitch=after_stitch, ordered=name in self._exported)
            change = table.change(storable(schema, self._settings(name)))
            session.write(frame, table, change)
            return change

        try:
            return write()
        except OutOfMemoryError:
            session.save_memory()
            return write()

    def _settings(self, name: str) -> SqlTable:
        return self._context.project.tables.get(name) or SqlTable()
