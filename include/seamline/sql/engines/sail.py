"""Starts the embedded engine, Sail, and runs queries on it, rewritten so that it gives Apache Spark's answers."""

import json
import os
import shutil
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, cast

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pysail.spark import SparkConnectServer
from sqlglot import exp

from seamline.engine import EmbeddedEngine
from seamline.engine.spark.client import (
    DataFrame,
    DefaultChannelBuilder,
    PySparkException,
    SparkSession,
    quoted,
    stream,
)
from seamline.errors import ConfigError, SeamlineError, TransientError
from seamline.lake import Change, Table
from seamline.scratch import scratch_folder
from seamline.sql.engines.failures import planning_error, reading_error
from seamline.sql.engines.session import Session, View
from seamline.sql.query import PERSON_ID, Query
from seamline.sql.rewrite import rewrite
from seamline.sql.rewrite.coercions import Fields
from seamline.sql.rewrite.patterns import python_functions
from seamline.sql.scopes import Scopes
from seamline.sql.snapshot import Snapshot
from seamline.stores.folder import FolderStore

MEMORY_VARIABLE = "SEAMLINE_SQL_MEMORY_MB"
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_STACK_BYTES = 256 << 20
"""With the usual 8 MiB, a chain of 400 ORs or UNIONs kills the process. Only what is used takes memory."""
_NEVER = 2**31 - 1
# The one connection cannot be made again, so it must not go through a proxy or be dropped for being idle.
_CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.client_idle_timeout_ms", _NEVER)]
# Only joins that sort can spill, and each stream holds several batches. With one stream, joins are always hashed.
_FRUGAL = {
    "SAIL_OPTIMIZER__PREFER_HASH_JOIN": "false",
    "SAIL_EXECUTION__DEFAULT_PARALLELISM": "2",
    "SAIL_EXECUTION__BATCH_SIZE": "1024",
}


@contextmanager
def embedded_spark(spill_folder: Path, *, frugal: bool = False) -> Iterator[SparkSession]:
    settings = {
        "RUST_LOG": "off",  # Its log quotes the values that a query fails on.
        "SAIL_MODE": "local",
        "SAIL_RUNTIME__STACK_SIZE": str(_STACK_BYTES),
        "SAIL_RUNTIME__MEMORY_POOL__TYPE": "fair",
        "SAIL_RUNTIME__MEMORY_POOL__FAIR__MAX_SIZE": str(_memory_limit()),
        "SAIL_RUNTIME__TEMPORARY_FILES__PATHS": json.dumps([str(spill_folder)], ensure_ascii=False),
        "SAIL_RUNTIME__TEMPORARY_FILES__MAX_SIZE": str(psutil.disk_usage(str(spill_folder)).free),
        "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(7 * 86400),
    }
    with ExitStack() as running:
        with _environment(settings | _FRUGAL if frugal else settings):
            server = SparkConnectServer("127.0.0.1", 0)
            server.start(background=True)
        running.callback(server.stop)
        assert server.listening_address
        port = server.listening_address[1]
        spark = SparkSession(DefaultChannelBuilder(f"sc://127.0.0.1:{port}", list(_CHANNEL_OPTIONS)))
        running.callback(spark.stop)
        # Resuming a broken stream needs a new connection, and makes the server hold on to what it has sent.
        spark.client.disable_reattachable_execute().set_retry_policies([])
        spark.conf.set("spark.sql.ansi.enabled", "true")
        _close_listener(port)
        yield spark


def _memory_limit() -> int:
    if chosen := os.environ.get(MEMORY_VARIABLE):
        if not chosen.isdecimal() or not int(chosen):
            raise ConfigError(f"{MEMORY_VARIABLE} is `{chosen}`", "Set it to a number of megabytes, like 4000.")
        return int(chosen) * 1_000_000
    container = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    machine = psutil.virtual_memory().total
    return max(min(int(container) if container.isdecimal() else machine, machine) // 4, 512_000_000)


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


def _close_listener(port: int) -> None:
    """Sail would run anyone's query or Python code, and cannot stop listening: swap its socket for a dead one."""
    for listener in _sockets():
        if listener.status == psutil.CONN_LISTEN and listener.laddr.port == port:
            with socket.socket() as unconnected:
                os.dup2(unconnected.fileno(), listener.fd, inheritable=False)
    sockets = _sockets()
    served = [each for each in sockets if each.laddr.port == port]
    own_ports = {each.laddr.port for each in sockets if each.raddr and each.raddr.port == port}
    if len(served) != 1 or not served[0].raddr or served[0].raddr.port not in own_ports:
        raise TransientError("another program connected to the SQL engine as it started", "Run again.")


def _sockets() -> list[Any]:
    return [each for each in psutil.Process().net_connections("tcp") if each.laddr]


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
        table = self._snapshot[name]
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
            if isinstance(table.store, FolderStore):
                target.symlink_to(table.store.uri(part.path))
            else:
                with table.store.open(part.path) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy, 8 << 20)

    def _rewrite(self, query: Query, scopes: Scopes, views: dict[str, View]) -> exp.Expr:
        @cache
        def fields_of(text: str) -> Fields | None:
            with suppress(PySparkException):
                return [(field.name, field.dataType.simpleString()) for field in self._frame(text).schema]
            return None

        return rewrite(query.tree, scopes, lambda part: fields_of(self._prepare(part, views)), self._now)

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
