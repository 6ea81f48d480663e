"""Starts Sail, a Spark Connect server without a JVM, inside this process and for this process alone."""

import json
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil
from pysail.spark import SparkConnectServer

from seamline.engine.spark.client import DefaultChannelBuilder, SparkSession
from seamline.errors import ConfigError, TransientError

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
