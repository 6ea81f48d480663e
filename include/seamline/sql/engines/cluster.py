"""Queries on Apache Spark, which gets them as they were written."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

import pyarrow as pa
from pyspark.errors import AnalysisException
from sqlglot import exp

from seamline.engine import Engine
from seamline.engine.spark.backend import ClusterEngine
from seamline.engine.spark.client import DataFrame, SparkSession
from seamline.engine.spark.session import BadValueError
from seamline.errors import ConfigError, SeamlineError
from seamline.lake import Change, Table
from seamline.sql.engines.failures import value_error
from seamline.sql.engines.session import Session, View
from seamline.sql.query import PERSON_ID, Query
from seamline.sql.rewrite import for_spark
from seamline.sql.scopes import Scopes
from seamline.sql.snapshot import Snapshot


class ClusterSession(Session):
    _can_order_maps = False

    def __init__(self, snapshot: Snapshot, now: datetime, engine: Engine) -> None:
        super().__init__(snapshot, now)
        assert isinstance(engine, ClusterEngine)
        self._engine = engine

    def close(self) -> None:
        with suppress(Exception):  # If the cluster has gone, so have its views.
            while self._views:
                self._engine.spark.catalog.dropTempView(self._views.pop())

    def write(self, frame: DataFrame, table: Table, change: Change) -> None:
        with _without_values():
            change.added += self._engine.write_frame(frame, table.folder, change.schema)

    def _start(self) -> SparkSession:
        spark = self._engine.spark
        spark.conf.set("spark.sql.session.timeZone", str(self._now.tzinfo))
        return spark

    def _read(self, table: str, columns: list[str], query: Query, *, add_person_id: bool) -> DataFrame:
        """Spark cannot tell a task which columns to read, so those that the query never names are left out here."""
        stored = columns[:-1] if add_person_id else columns
        used = [name for name in stored if query.uses_every_column or name.lower() in query.names] or stored[:1]
        if not add_person_id:
            return self._engine.read_frame(self._snapshot[table], used)
        schema = pa.schema([*map(self._snapshot[table].schema.field, used), (PERSON_ID, pa.string())])
        return self._engine.as_frame(self._snapshot.with_person(self._engine, table, schema.names), schema)

    def _rewrite(self, query: Query, scopes: Scopes, views: dict[str, View]) -> exp.Expr:
        return for_spark(query.tree, scopes, self._now)

    def _refusal(self, error: Exception) -> SeamlineError:
        if not isinstance(error, AnalysisException):
            failure = self._engine.explain(error)
            return _with_advice(failure) if isinstance(failure, BadValueError) else failure
        # No row has been read yet, so Spark's words can quote only the query. Its plan follows them.
        message = " ".join(re.split(r"SQLSTATE|;\s*(?:line|\n)", str(error))[0].split())
        return ConfigError(f"Spark refused the query: {message[:400]}", "Correct it, or write that part another way.")

    def _fetch(self, frame: DataFrame) -> Iterator[pa.Table]:
        with _without_values():
            yield from self._engine.stream(frame)


@contextmanager
def _without_values() -> Iterator[None]:
    try:
        yield
    except BadValueError as error:
        raise _with_advice(error) from None


def _with_advice(error: BadValueError) -> SeamlineError:
    """The error that the embedded engine gives for the same bad value."""
    return value_error(f"{error.condition} {error.condition.replace('_', ' ')}")
