"""What the engine needs from whoever holds the credentials. `seamline_airflow` answers from Airflow connections."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

    from seamline.databases import Database


@dataclass(frozen=True)
class Remote:
    """An open connection to a bucket service or an SFTP server."""

    filesystem: AbstractFileSystem
    engine_options: Callable[[], dict[str, str]]
    """The same credentials as delta-rs and polars take them. Temporary ones are renewed, so ask each time."""
    timeout: float
    """The seconds that one request may take."""
    prefetch: bool
    """Whether to ask for the next blocks of a file before they are needed."""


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
