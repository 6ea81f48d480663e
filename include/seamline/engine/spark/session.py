"""Connects to a cluster, and turns its failures into our errors, which quote no rows.

A process keeps its session, because each new one starts Python afresh on every executor.
"""

import atexit
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
from pyspark.sql.connect.client.retries import DefaultPolicy

from seamline.cipher import new_key
from seamline.config.sections import ClusterConnection, host_and_port
from seamline.connections import ClusterAddress
from seamline.context import Context
from seamline.engine.spark.client import DefaultChannelBuilder, SparkSession
from seamline.engine.spark.executor import FAILURE_MARK, KEY_FILE, unseal
from seamline.errors import ConfigError, DataError, SeamlineError, TransientError

VERSION_MARK = "seamline-on-executor:"
_NOT_INSTALLED = r"ModuleNotFoundError: No module named '([\w.]+)'|PACKAGE_NOT_INSTALLED|Cannot run p"
_BAD_VALUES = ("21", "22")
_BAD_QUERIES = ("0A", "42")
"""The classes of SQLSTATE that blame a row, and those that blame the query."""
_SETTINGS = {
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
_sessions: dict[ClusterAddress, tuple[SparkSession, bytes]] = {}


class BadValueError(DataError):
    """An expression failed on a row. `condition` is Spark's name for the failure, such as DIVIDE_BY_ZERO."""

    def __init__(self, condition: str) -> None:
        super().__init__(f"the cluster failed on a value ({condition})", "The driver's log has the details.")
        self.condition = condition


def explain(error: Exception, key: bytes, versions: Mapping[str, str]) -> SeamlineError:
    """Our error for one of Spark's. An error of ours that a task raised comes back as itself."""
    message = str(error)
    if found := re.search(rf"{FAILURE_MARK}([\da-f]+)\]", message):
        kind, fields = unseal(key, bytes.fromhex(found[1]))
        own: SeamlineError = kind.__new__(kind)
        vars(own).update(fields)
        return own
    return _installation(message, versions) or _connection(error) or _job(error)


def _installation(message: str, versions: Mapping[str, str]) -> SeamlineError | None:
    pins = " and ".join(f"{name}=={version}" for name, version in versions.items())
    remedy = f"Install {pins} in the environment that PYSPARK_PYTHON names on every worker."
    if found := re.search(rf"{VERSION_MARK}(\w+)=([\w.+!]+)", message):
        has = f"no {found[1]}" if found[2] == "none" else f"{found[1]} {found[2]}"
        return ConfigError(f"the cluster's executors have {has}", remedy)
    if found := re.search(_NOT_INSTALLED, message):
        return ConfigError(f"the cluster's executors lack {found[1] or 'Python or PyArrow'}", remedy)
    if "PYTHON_VERSION_MISMATCH" in message:
        return ConfigError("the cluster's executors have another minor version of Python than this machine", remedy)
    return None


def _connection(error: Exception) -> SeamlineError | None:
    message = f"{error} {error.__cause__}"
    status = getattr(error, "getGrpcStatusCode", lambda: None)()
    if status and status.name in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
        return ConfigError("the cluster refused access", "Check the token in the connection that `engine` names.")
    if status and status.name == "UNIMPLEMENTED":
        return ConfigError("this is not a Spark Connect server", "Check the host and port of `engine`.")
    if re.search(r"CERTIFICATE_VERIFY_FAILED|not in peer certificate|Hostname Verification", message):
        return ConfigError("the cluster's certificate is not trusted", "Check the connection's host and `ca_cert`.")
    if "WRONG_VERSION_NUMBER" in message:
        return ConfigError("the cluster does not speak TLS", "Check the connection's port and `use_ssl`.")
    if re.search(r"RETRIES_EXCEEDED|StatusCode\.(UNAVAILABLE|DEADLINE)|INVALID_HANDLE|NO_ACTIVE_SESSION", message):
        remedy = "Check that its Spark Connect server is up at the address in `engine`, and run again."
        return TransientError("the cluster cannot be reached, or has restarted", remedy)
    return None


def _job(error: Exception) -> SeamlineError:
    condition = getattr(error, "getCondition", lambda: None)() or type(error).__name__
    state = getattr(error, "getSqlState", lambda: None)() or ""
    if state.startswith(_BAD_VALUES) or condition == "USER_RAISED_EXCEPTION":
        return BadValueError(condition)
    if state.startswith(_BAD_QUERIES):
        return ConfigError(f"the cluster refused a query ({condition})", "The driver's log has the details.")
    if "spark.driver.maxResultSize" in str(error):
        return ConfigError("the result is too large for the cluster's driver", "Add a LIMIT, or export a table.")
    if re.search(r"OutOfMemory|UNABLE_TO_ACQUIRE_MEMORY", str(error)):
        return TransientError("the cluster ran out of memory", "Raise spark.executor.memory, and run again.")
    return TransientError(f"a job failed on the cluster ({condition})", "Run again. Spark's UI has the details.")


def address_of(context: Context) -> ClusterAddress:
    engine = context.project.engine
    if isinstance(engine, ClusterConnection):
        return context.connections.cluster(engine.connection)
    found = host_and_port(engine)
    assert found, "the project's engine is embedded"
    return ClusterAddress(*found)


def session_at(address: ClusterAddress) -> tuple[SparkSession, bytes]:
    """The process's session on a cluster, and the key that seals what its tasks are sent and send back."""
    if address in _sessions:
        with suppress(Exception):
            _configure(_sessions[address][0])
            return _sessions[address]
        close_session(address)  # The server has restarted, or has dropped it for being idle.
    spark, key = _sessions[address] = SparkSession(_Channel(address)), new_key()
    try:
        spark.client.set_retry_policies([DefaultPolicy(_RETRIES_TO_CONNECT)])
        _configure(spark)
        spark.client.set_retry_policies([DefaultPolicy(_RETRIES_ONCE_CONNECTED)])
        with TemporaryDirectory() as folder:
            Path(folder, KEY_FILE).write_bytes(key)
            spark.addArtifacts(f"{folder}/{KEY_FILE}", file=True)
    except BaseException:
        close_session(address)
        raise
    return spark, key


def close_session(address: ClusterAddress) -> None:
    if address in _sessions:
        spark, _ = _sessions.pop(address)
        spark.client.set_retry_policies([])
        with suppress(Exception):  # The server may be gone.
            spark.client.release_session()
        spark.release_session_on_close = False
        spark.stop()


@atexit.register
def close_sessions() -> None:
    for address in list(_sessions):
        close_session(address)


def _configure(spark: SparkSession) -> None:
    for name, value in _SETTINGS.items():
        spark.conf.set(name, value)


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
