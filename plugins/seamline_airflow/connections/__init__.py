"""Credentials from Airflow connections. Airflow and the engine are imported only once one is asked for.

The providers' own `get_fs` is not used: it checks no SFTP host key, and falls back on the machine's credentials.
"""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from seamline.errors import ConfigError, SeamlineError
from seamline_airflow.connections.lookup import Settings, connection_from, fields_of, find_connection

if TYPE_CHECKING:
    from airflow.sdk import Connection

    from seamline.connections import ClusterAddress, Database, Remote

# Each is both a module of this package and an extra of the wheel.
_EXTRAS = {"s3": "s3", "abfs": "azure", "gs": "gcs", "sftp": "sftp"}


class AirflowConnections:
    """Works in a task, in a trigger (from a thread, not from its event loop) and outside Airflow."""

    def remote(self, scheme: str, connection: str) -> Remote:
        remote: Remote = _connect(Settings(self._find(connection)), _EXTRAS[scheme], _EXTRAS[scheme], f"{scheme}://")
        return remote

    def pgp_key(self, connection: str) -> tuple[str, str | None]:
        settings = Settings(self._find(connection))
        if not (key := settings.get("key")):
            raise settings.error("holds no PGP key", 'Put the armoured key in its extras, as {"key": "-----BEGIN..."}.')
        return str(key), settings.connection.password

    def login(self, connection: str) -> tuple[str, str]:
        found = self._find(connection)
        return found.login or "", found.password or ""

    def dynamodb(self, connection: str) -> Any:
        return _connect(Settings(self._find(connection)), "dynamodb", "s3", "DynamoDB")

    def database(self, connection: str) -> Database:
        found = self._find(connection)
        from seamline_airflow.databases import HookDatabase

        return HookDatabase(found)

    def cluster(self, connection: str) -> ClusterAddress:
        from seamline_airflow.connections.spark import address

        return address(Settings(self._find(connection)))

    def portable(self, connections: Iterable[str]) -> AirflowConnections:
        return _Carried({name: fields_of(self._find(name)) for name in connections})

    def _find(self, connection: str) -> Connection:
        return find_connection(connection)


class _Carried(AirflowConnections):
    """Connections that were looked up beforehand, for a Spark executor, which cannot reach Airflow's secrets."""

    def __init__(self, fields: dict[str, dict[str, Any]]) -> None:
        self._fields = fields

    def _find(self, connection: str) -> Connection:
        return connection_from(connection, self._fields[connection])


def _connect(settings: Settings, module: str, extra: str, service: str) -> Any:
    from seamline.stores.failures import explain

    try:
        return import_module(f"{__name__}.{module}").connect(settings)
    except ImportError:
        remedy = f"Install them: pip install 'seamline[{extra}]'"
        raise ConfigError(f"the packages for {service} are not installed", remedy) from None
    except SeamlineError:
        raise
    except Exception as error:
        raise explain(error, "connect", settings.connection.conn_id) from None
