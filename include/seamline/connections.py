"""What the engine needs from whoever holds the credentials. `seamline_airflow` answers from Airflow connections."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from seamline.databases import Database


@dataclass(frozen=True)
class Remote:
    """An open connection to a bucket service or an SFTP server."""

    client: Any
    """The client library's object. Each kind of store says which it takes."""
    engine_options: Callable[[], dict[str, str]]
    """The same credentials as delta-rs and polars take them. Temporary ones are renewed, so ask each time."""
    timeout: float
    """The seconds that one request may take."""
    prefetch: bool
    """Whether to ask for the next blocks of a file before they are needed."""
    encryption: dict[str, Any] = field(default_factory=dict)
    """The client's arguments that choose how a new object is encrypted."""


@dataclass(frozen=True)
class ClusterAddress:
    """A Spark Connect server."""

    host: str
    port: int
    user: str = ""
    token: str = field(default="", repr=False)
    tls: bool = False
    ca: str = ""
    """The PEM certificate of a private authority to trust."""


class Connections(Protocol):
    """Every method raises ConfigError for a connection that is missing or unusable."""

    def remote(self, scheme: str, connection: str) -> Remote:
        """Connect to `s3`, `abfs`, `gs` or `sftp`."""

    def pgp_key(self, connection: str) -> tuple[str, str | None]:
        """An armoured key and its passphrase."""

    def login(self, connection: str) -> tuple[str, str]:
        """A connection's login and password, either of which may be empty."""

    def dynamodb(self, connection: str) -> Any:
        """botocore's client, with its checks of parameters turned off."""

    def database(self, connection: str) -> Database:
        """A database that couriers read or exports are written to."""

    def cluster(self, connection: str) -> ClusterAddress:
        """Where a Spark cluster is, and the token for it."""

    def portable(self, connections: Iterable[str]) -> Connections:
        """These connections alone, looked up now, in a form that can be pickled and used away from Airflow."""
