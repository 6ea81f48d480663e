"""What must be true of a derived table before it is published. Failures give counts, never values."""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from seamline.config.base import suggest
from seamline.config.tables import Checks, SqlTable
from seamline.engine import Engine, Rows
from seamline.errors import ConfigError, DataError
from seamline.lake import Change, Table
from seamline.sql.check import naming_mistakes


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
