"""Reads keys from a file or a connection, and describes them."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

import gnupg

from seamline.config.pgp import Decryption, Encryption
from seamline.connections import Connections
from seamline.errors import ConfigError

EXPIRY_NOTICE = timedelta(days=30)


@dataclass(frozen=True)
class Key:
    """A primary key or a subkey."""

    fingerprint: str
    created: datetime
    expires: datetime | None
    encrypts: bool
    revoked: bool
    subkeys: tuple["Key", ...] = ()

    @classmethod
    def from_listing(cls, listed: Mapping[str, Any]) -> Self:
        fingerprints = {subkey[0]: subkey[2] for subkey in listed.get("subkeys", ())}
        subkeys = [{**info, "fingerprint": fingerprints[id_]} for id_, info in listed.get("subkey_info", {}).items()]
        return cls(
            listed["fingerprint"],
            datetime.fromtimestamp(int(listed["date"]), UTC),
            datetime.fromtimestamp(int(listed["expires"]), UTC) if listed["expires"] else None,
            encrypts="e" in listed["cap"],
            revoked=listed["trust"] == "r",
            subkeys=tuple(cls.from_listing(subkey) for subkey in subkeys),
        )

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)

    @property
    def usable_until(self) -> datetime | None:
        """When nothing can be encrypted to it any more: it has expired, or its last encryption subkey has."""
        ends = [key.expires for key in (self, *self.subkeys) if key.encrypts and not key.revoked]
        last = None if None in ends else max(filter(None, ends), default=None)
        return min(filter(None, (self.expires, last)), default=None)

    @property
    def needs_replacing(self) -> bool:
        return self.usable_until is not None and self.usable_until - datetime.now(UTC) <= EXPIRY_NOTICE


@dataclass(frozen=True)
class KeySource:
    """The text of one or more keys."""

    origin: str
    """A file or a connection, for messages."""
    content: bytes = field(repr=False)
    passphrase: str = field(default="", repr=False)

    @classmethod
    def from_file(cls, path: Path, passphrase: str = "") -> Self:
        try:
            return cls(str(path), path.read_bytes().removeprefix(BOM_UTF8), passphrase)
        except OSError as error:
            remedy = "Put the key there, or correct the path under `pgp`."
            raise ConfigError(f"cannot read the PGP key {path}: {error.strerror}", remedy) from None

    @classmethod
    def from_settings(cls, settings: Decryption | Encryption, connections: Connections) -> Self:
        if settings.key_file:
            variable = settings.passphrase_env if isinstance(settings, Decryption) else None
            return cls.from_file(settings.key_file, read_passphrase(variable) if variable else "")
        key, passphrase = connections.pgp_key(str(settings.connection))
        return cls(f"the connection `{settings.connection}`", key.encode(), (passphrase or "").rstrip("\r\n"))

    def import_into(self, gpg: gnupg.GPG, *, private: bool = False) -> list[Key]:
        """Import the keys and list them, oldest first. If `private`, list only those with a private half."""
        imported = set(gpg.import_keys(self.content).fingerprints)
        if not imported:
            raise ConfigError(f"{self.origin} holds no PGP key", "Export the key again, with `gpg --armor`.")
        keys = [Key.from_listing(key) for key in gpg.list_keys(secret=private) if key["fingerprint"] in imported]
        if not keys:
            raise ConfigError(
                f"{self.origin} holds a public key, and decrypting takes the private one",
                "Export it with `gpg --armor --export-secret-keys`.",
            )
        return sorted(keys, key=lambda key: key.created)


def read_passphrase(variable: str) -> str:
    # A secret mounted from a file often ends with a line break.
    if passphrase := os.environ.get(variable, "").rstrip("\r\n"):
        return passphrase
    raise ConfigError(f"the environment variable {variable} is not set", "Set it to the PGP key's passphrase.")


def expiry_warnings(keys: Iterable[Key], origin: str, remedy: str) -> list[str]:
    now = datetime.now(UTC)
    return [
        f"the PGP key {key.fingerprint} in {origin} {'expires' if end > now else 'expired'} on {end:%Y-%m-%d}. {remedy}"
        for key in keys
        if key.needs_replacing and (end := key.usable_until)
    ]
