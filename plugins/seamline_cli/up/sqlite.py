"""Lets Airflow's services share a SQLite database: a writer waits its turn instead of failing."""

import sqlite3
from typing import Any, Self


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        # A transaction that reads before it writes, as a backfill's savepoints do, cannot wait for the lock:
        # it fails at once if another has written meanwhile. So it takes the lock first.
        if sql.startswith("SAVEPOINT") and not self.connection.in_transaction:
            super().execute("BEGIN IMMEDIATE")
        return super().execute(sql, parameters)


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


CONNECT_ARGUMENTS = {"timeout": 120, "factory": _Connection}
