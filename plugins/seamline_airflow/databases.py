"""Writes exports to any database that has an Airflow SQL hook and a SQLAlchemy dialect, and opens readers."""

from __future__ import annotations

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa
import sqlalchemy as sa
from pyarrow import csv

from seamline.errors import ConfigError, DataError, SeamlineError, TransientError
from seamline_airflow.connections.lookup import Settings
from seamline_airflow.database_readers import READERS

if TYPE_CHECKING:
    from airflow.sdk import Connection

    from seamline.connections import Reader, TableUpdate
    from seamline.deadline import Deadline

_ROWS_AT_ONCE = 2_000
_COPY_DRIVER = ("postgresql", "psycopg")
# These choose another driver or row type for a shared connection's other users, and would mislead SQLAlchemy.
_CLIENT_EXTRAS = ("cursor", "sqlalchemy_scheme")
_TYPES: list[tuple[Any, sa.types.TypeEngine[Any]]] = [
    (pa.types.is_boolean, sa.Boolean()),
    (pa.types.is_integer, sa.BigInteger()),
    (pa.types.is_floating, sa.Double()),
    (pa.types.is_date, sa.Date()),
    (pa.types.is_timestamp, sa.DateTime(timezone=True)),
    (pa.types.is_large_binary, sa.LargeBinary()),
]
_REFUSALS = ("authentication", "password", "does not exist", "access denied", "certificate", "support ssl", "pg_hba")


class HookDatabase:
    """A database, reached through its connection's Airflow hook."""

    def __init__(self, connection: Connection) -> None:
        self._name = connection.conn_id
        extra = {key: value for key, value in Settings(connection).extra.items() if key not in _CLIENT_EXTRAS}
        connection = copy(connection)
        connection.extra = json.dumps(extra)
        try:
            self._hook = connection.get_hook(hook_params={"connection": connection})
        except Exception:
            self._hook = None
        if not hasattr(self._hook, "get_sqlalchemy_engine"):
            raise ConfigError(
                f"no SQL hook is installed for the connection `{self._name}`, of type `{connection.conn_type}`",
                "Correct its type, or install its provider; for PostgreSQL: pip install 'seamline[postgres]'",
            )
        # Snowflake's hook would look the connection up again, and outside a task miss those in Airflow's database.
        self._hook.get_connection = lambda _: connection

    @contextmanager
    def reader(self, deadline: Deadline) -> Iterator[Reader]:
        with self._connect() as connection:
            if not (reader := READERS.get((connection.dialect.name, connection.dialect.driver))):
                cause = f"a courier cannot read {connection.dialect.name}, which `{self._name}` connects to"
                raise ConfigError(cause, "Use PostgreSQL or Snowflake, or have the rows dropped as files.")
            try:
                yield reader(connection.connection.driver_connection, deadline)
            finally:
                # Just close it: a rollback would fail on a connection that has broken.
                connection.invalidate()

    def apply(self, schema: str | None, updates: Sequence[TableUpdate]) -> None:
        with self._connect() as connection:
            try:
                with connection.begin():
                    # Some databases commit at each CREATE TABLE, so those come before any row is touched.
                    tables = [_find_or_create(connection, schema, update) for update in updates]
                    for table, update in zip(tables, updates, strict=True):
                        _delete(connection, table, update.delete)
                        _insert(connection, table, update.insert)
            except (sa.exc.SQLAlchemyError, connection.dialect.loaded_dbapi.Error) as error:
                raise self._explain(getattr(error, "orig", None) or error) from None

    def _connect(self) -> sa.Connection:
        # The hook's URL leaves out extras such as `sslmode`; its own connections honour them.
        options = {"creator": self._hook.get_conn, "poolclass": sa.NullPool, "hide_parameters": True}
        try:
            connection: sa.Connection = self._hook.get_sqlalchemy_engine(options).connect()
        except Exception as error:
            kind = type(getattr(error, "orig", None) or error).__name__
            if isinstance(error, sa.exc.OperationalError) and not any(w in str(error).lower() for w in _REFUSALS):
                remedy = f"Run again. If it goes on, check the server and the connection `{self._name}`."
                raise TransientError(f"the database could not be reached ({kind})", remedy) from None
            remedy = f"Check the login, password, database and TLS settings of the connection `{self._name}`."
            raise ConfigError(f"cannot log in to the database ({kind})", remedy) from None
        return connection

    def _explain(self, error: BaseException) -> SeamlineError:
        """The error by its kind alone, since a database's own message quotes the row that it refused."""
        kinds = {kind.__name__ for kind in type(error).__mro__}
        detail = f"({type(error).__name__}), so nothing was changed"
        if kinds & {"DataError", "IntegrityError"}:
            remedy = "Compare its table's types and constraints with the export's columns; its log has the row."
            return DataError(f"the database refused a row {detail}", remedy)
        if kinds & {"OperationalError", "InterfaceError"}:
            return TransientError(f"the database failed {detail}", "Run again.")
        remedy = f"Check that the schema exists, and that `{self._name}` may create, delete from and fill the table."
        return ConfigError(f"the database refused the change {detail}", remedy)


def _find_or_create(connection: sa.Connection, schema: str | None, update: TableUpdate) -> sa.Table:
    columns = [sa.Column(field.name, _column_type(field.type), key=f"c{n}") for n, field in enumerate(update.columns)]
    table = sa.Table(update.table, sa.MetaData(), *columns, schema=schema)
    inspector = sa.inspect(connection)
    if not inspector.has_table(update.table, schema):
        if update.delete is not None:
            raise DataError(
                f"the database's table `{update.table}` is gone, and changes alone cannot fill it again",
                "Restore it, or rename the export to send every row.",
            )
        table.create(connection)
        return table
    present = {column["name"].lower() for column in inspector.get_columns(update.table, schema)}
    if missing := [name for name in update.columns.names if name.lower() not in present]:
        raise ConfigError(
            f"the database's table `{update.table}` has no column `{missing[0]}`",
            "Add it there, or list the export's `columns`.",
        )
    return table


def _column_type(kind: pa.DataType) -> sa.types.TypeEngine[Any]:
    if pa.types.is_decimal(kind):
        return sa.Numeric(kind.precision, kind.scale)
    return next((column_type for matches, column_type in _TYPES if matches(kind)), sa.UnicodeText())


def _delete(connection: sa.Connection, table: sa.Table, keys: Iterable[pa.Table] | None) -> None:
    if keys is None:
        connection.execute(table.delete())
        return
    columns = {column.name: column for column in table.columns}
    for chunk in keys:
        key = sa.tuple_(*(columns[name] for name in chunk.column_names))
        for rows in _row_lists([chunk]):
            connection.execute(table.delete().where(key.in_(rows)))


def _insert(connection: sa.Connection, table: sa.Table, chunks: Iterable[pa.Table]) -> None:
    if (connection.dialect.name, connection.dialect.driver) != _COPY_DRIVER:
        for rows in _row_lists(chunks):
            connection.execute(table.insert(), [dict(zip(table.columns.keys(), row, strict=True)) for row in rows])
        return
    from psycopg.sql import SQL, Identifier

    name = Identifier(*filter(None, (table.schema, table.name)))
    columns = SQL(", ").join(Identifier(column.name) for column in table.columns)
    cursor: Any = connection.connection.cursor()
    statement = SQL("COPY {} ({}) FROM STDIN (FORMAT csv, ENCODING 'UTF8')").format(name, columns)
    with cursor, cursor.copy(statement) as stream:
        for chunk in chunks:
            stream.write(_as_csv(chunk))


def _as_csv(chunk: pa.Table) -> bytes:
    """Rows for COPY. Arrow quotes every text, so none is taken for a null or for the end of the data."""
    rows = pl.DataFrame(chunk).with_columns(("\\x" + pl.col(pl.Binary).bin.encode("hex")).name.keep())
    csv.write_csv(rows.to_arrow(), text := io.BytesIO(), csv.WriteOptions(include_header=False))
    return text.getvalue()


def _row_lists(chunks: Iterable[pa.Table]) -> Iterator[list[tuple[Any, ...]]]:
    for chunk in chunks:
        for batch in chunk.to_batches(_ROWS_AT_ONCE):
            if batch.num_rows:
                yield list(zip(*(column.to_pylist() for column in batch.columns), strict=True))
