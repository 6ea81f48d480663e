"""Connects to a cluster. A process keeps its session, because each new one starts Python afresh on every executor."""

import atexit
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
from pyspark.sql.connect.client.retries import DefaultPolicy

from seamline.cipher import new_key
from seamline.config.engine import ClusterConnection, host_and_port
from seamline.connections import ClusterAddress
from seamline.context import Context
from seamline.engine.spark.client import DefaultChannelBuilder, SparkSession
from seamline.engine.spark.executor import KEY_FILE

_SETTINGS: dict[str, str | int | bool] = {
    "spark.sql.session.timeZone": "UTC",
    # Whatever the cluster's defaults, a query means what it does on the embedded engine.
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.variable.substitute": "false",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    "spark.sql.unionOutputPartitioning": "false",  # Or a union's sides could be interleaved.
    # Spark takes a table that tasks read for as small as the list of its files. Only measured sizes may count.
    "spark.sql.adaptive.enabled": "true",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.adaptive.autoBroadcastJoinThreshold": "32m",
    "spark.sql.optimizer.runtime.bloomFilter.enabled": "false",
}
_RETRIES_TO_CONNECT = 3
_RETRIES_ONCE_CONNECTED = 7
"""These retries take about a second, and about three minutes."""


@dataclass(frozen=True)
class Session:
    spark: SparkSession
    key: bytes = field(repr=False)


_sessions: dict[ClusterAddress, Session] = {}


def address_of(context: Context) -> ClusterAddress:
    engine = context.project.engine
    if isinstance(engine, ClusterConnection):
        return context.connections.cluster(engine.connection)
    found = host_and_port(engine)
    assert found, "the project's engine is embedded"
    return ClusterAddress(*found)


def session_at(address: ClusterAddress) -> Session:
    if address in _sessions:
        with suppress(Exception):
            _configure(_sessions[address].spark)
            return _sessions[address]
        close_session(address)  # The server has restarted, or has dropped it for being idle.
    session = _sessions[address] = Session(SparkSession(_Channel(address)), new_key())
    try:
        _prepare(session)
    except BaseException:
        close_session(address)
        raise
    return session


def close_session(address: ClusterAddress) -> None:
    if session := _sessions.pop(address, None):
        session.spark.client.set_retry_policies([])
        with suppress(Exception):  # The server may be gone.
            session.spark.client.release_session()
        session.spark.release_session_on_close = False
        session.spark.stop()


@atexit.register
def close_sessions() -> None:
    for address in list(_sessions):
        close_session(address)


def _configure(spark: SparkSession) -> None:
    spark.conf._set_all(_SETTINGS, silent=False)  # The public `set` would take a round trip for each.


def _prepare(session: Session) -> None:
    session.spark.client.set_retry_policies([DefaultPolicy(_RETRIES_TO_CONNECT)])
    _configure(session.spark)
    session.spark.client.set_retry_policies([DefaultPolicy(_RETRIES_ONCE_CONNECTED)])
    with TemporaryDirectory() as folder:
        Path(folder, KEY_FILE).write_bytes(session.key)
        session.spark.addArtifacts(f"{folder}/{KEY_FILE}", file=True)


class _Channel(DefaultChannelBuilder):
    """A gRPC channel that can trust a private CA, and that keeps the token out of the URL, which errors quote."""

    def __init__(self, address: ClusterAddress) -> None:
        super().__init__(f"sc://{address.host}:{address.port}")
        self._address = address
        if address.user:
            self.set(self.PARAM_USER_ID, address.user)

    def metadata(self) -> list[tuple[str, str]]:
        return [("authorization", f"Bearer {self._address.token}")] if self._address.token else []

    def toChannel(self) -> grpc.Channel:  # noqa: N802
        if not self._address.tls:
            return self._insecure_channel(self.endpoint)
        return self._secure_channel(self.endpoint, grpc.ssl_channel_credentials(self._address.ca.encode() or None))
