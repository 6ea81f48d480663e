"""Turns a cluster's errors into ours. Spark's messages quote rows and requests, so only their class is passed on."""

import re
from collections.abc import Mapping

from seamline.engine.spark.executor import FAILURE_MARK, unseal
from seamline.errors import ConfigError, DataError, SeamlineError, TransientError

VERSION_MARK = "seamline-on-executor:"
_BAD_VALUES = ("21", "22")
_BAD_QUERIES = ("0A", "42")
"""The classes of SQLSTATE that blame a row, and those that blame the query."""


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
    if found := re.search(
        r"ModuleNotFoundError: No module named '([\w.]+)'|PACKAGE_NOT_INSTALLED|Cannot run p", message
    ):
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
