"""PGP settings of couriers, which decrypt, and destinations, which encrypt."""

from typing import Annotated, Self

from pydantic import model_validator

from seamline.config.base import ConnectionName, Model, ProjectPath, matching

_NOT_A_VARIABLE = "this must be the name of an environment variable, like STORES_PASSPHRASE, not its value."


def _require_one_key(key_file: object, connection: object) -> None:
    if (key_file is None) == (connection is None):
        raise ValueError("say where the key is: give either `key_file` or `connection`.")


class Decryption(Model):
    key_file: ProjectPath | None = None
    """The private key, or the old and the new one during a rotation. Several couriers may name one file."""
    passphrase_env: Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", _NOT_A_VARIABLE)] | None = None
    """The environment variable that holds the key's passphrase."""
    connection: ConnectionName | None = None
    """An Airflow connection that holds the key and its passphrase, instead of a file."""
    signer_file: ProjectPath | None = None
    """The sender's public key, or several. With it, every file must be signed by one of them."""
    allow_no_mdc: bool = False
    """Accept files without PGP's integrity check, from a sender who cannot add it. Every run then warns."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_one_key(self.key_file, self.connection)
        if self.connection and self.passphrase_env:
            raise ValueError("the connection's password is the passphrase. Remove `passphrase_env`.")
        return self


class Encryption(Model):
    key_file: ProjectPath | None = None
    """The recipient's public key."""
    connection: ConnectionName | None = None
    """An Airflow connection that holds the key, instead of a file."""
    armor: bool = False
    """Write ASCII-armoured text instead of binary."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_one_key(self.key_file, self.connection)
        return self
