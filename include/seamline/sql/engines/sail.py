"""Queries on the embedded engine, rewritten so that it gives Apache Spark's answers."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import cast

import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from seamline.engine import EmbeddedEngine
from seamline.engine.spark.client import DataFrame, PySparkException, SparkSession, quoted, stream
from seamline.errors import SeamlineError
from seamline.lake import Change, Table
from seamline.scratch import scratch_folder
from seamline.sql.engines.failures import planning_error, reading_error
from seamline.sql.engines.sail_server import embedded_spark
from seamline.sql.engines.session import Session, View
from seamline.sql.query import PERSON_ID, Query
from seamline.sql.rewrite import rewrite
from seamline.sql.rewrite.patterns import python_functions
from seamline.sql.rewrite.probe import Fields
from seamline.sql.scopes import Scopes
from seamline.sql.snapshot import Snapshot


class SailSession(Session):
    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        super().__init__(snapshot, now)
        self._running = ExitStack()
        self._spark: SparkSession | None = None
        self._scratch = Path()
        self._frugal = False

    def close(self) -> None:
        self._running.close()
        self._spark = None

    def save_memory(self) -> None:
        self.close()
        self._frugal = True

    def write(self, frame: DataFrame, table: Table, change: Change) -> None:
        change.write(self._fetch(frame))

    def _start(self) -> SparkSession:
        if self._spark is None:
            self._scratch = self._running.enter_context(scratch_folder("sql"))
            self._spark = self._running.enter_context(embedded_spark(self._scratch, frugal=self._frugal))
            self._spark.conf.set("spark.sql.session.timeZone", str(self._now.tzinfo))
        return self._spark

    def _read(self, table: str, columns: list[str], query: Query, *, add_person_id: bool) -> DataFrame:
        # The engine reads a timestamp's clock in the zone of its column, not of the session.
        instants = {field.name for field in self._snapshot[table].schema if pa.types.is_timestamp(field.type)}
        items = [f"CAST({quoted(n)} AS TIMESTAMP) AS {quoted(n)}" if n in instants else quoted(n) for n in columns]
        spark = self._start()
        folder = self._scratch / f"{table}-{self._snapshot[table].stamp}-{add_person_id}"
        if not folder.exists():
            self._stage(table, folder, add_person_id=add_person_id)
        return cast(DataFrame, spark.read.parquet(f"{folder}/").selectExpr(*items))

    def _stage(self, name: str, folder: Path, *, add_person_id: bool) -> None:
        """Put the table's files in a new folder, so that the engine needs no credentials and sees no odd paths."""
        table, location = self._snapshot[name], self._snapshot.lineage.project.lake
        folder.mkdir()
        if add_person_id:
            with ExitStack() as stack:
                engine = EmbeddedEngine(table.store, stack)
                rows = self._snapshot.with_person(engine, name, [*table.schema.names, PERSON_ID])
                for number, frame in enumerate(chain([rows.empty], rows.frames())):
                    frame.write_parquet(folder / f"{number:06}.parquet", compression="lz4", statistics=False)
            return
        if not table.parts:
            pq.write_table(table.schema.empty_table(), folder / "empty.parquet")
        for number, part in enumerate(table.parts):
            target = folder / f"{number:06}.parquet"
            if location.scheme == "file":
                target.symlink_to(Path(location.path, part.path))
            else:
                with table.store.open(part.path) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy, 8 << 20)

    def _rewrite(self, query: Query, scopes: Scopes, views: dict[str, View]) -> exp.Expr:
        planned: dict[str, Fields | None] = {}

        def analyse(part: exp.Expr) -> Fields | None:
            text = self._prepare(part, views)
            if text not in planned:
                planned[text] = None
                with suppress(PySparkException):
                    planned[text] = [(field.name, field.dataType.simpleString()) for field in self._frame(text).schema]
            return planned[text]

        return rewrite(query.tree, scopes, analyse, self._now)

    def _prepare(self, tree: exp.Expr, views: dict[str, View]) -> str:
        for name, function, kind in python_functions(tree):
            self._start().client.register_udf(function, kind, name)
        return super()._prepare(tree, views)

    def _refusal(self, error: Exception) -> SeamlineError:
        return planning_error(error)

    def _fetch(self, frame: DataFrame) -> Iterator[pa.Table]:
        try:
            yield from stream(frame)
        except (PySparkException, pa.ArrowException) as error:
            failure = reading_error(error)
        else:
            return
        raise failure  # Outside the handler, so that no traceback carries the engine's message.
