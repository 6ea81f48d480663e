"""What the engine needs from whoever holds the credentials. `seamline_airflow` answers from Airflow connections."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


class Connections(Protocol):
    """Every method raises ConfigError for a connection that is missing or unusable."""

    def filesystem(self, scheme: str, connection: str) -> AbstractFileSystem:
        """The file system that the connection opens, for `s3`, `abfs`, `gs` or `sftp`."""

    def engine_options(self, scheme: str, connection: str) -> dict[str, str]:
        """The same credentials as delta-rs and polars take them, for a lake in a bucket."""

    def pgp_key(self, connection: str) -> tuple[str, str | None]:
        """An armoured key and its passphrase."""
