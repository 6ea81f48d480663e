"""Reads keys from a file or a connection, and describes them."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

import gnupg

from seamline.config.pgp import Decryption, Encryption
from seamline.connections import Connections
from seamline.errors import ConfigError
from seamline.pgp.gpg import open_home

EXPIRY_NOTICE = timedelta(days=30)
# Naming the preferences leaves out OCB, whose packets many libraries cannot read.
_PREFERENCES = "AES256 AES192 AES SHA512 SHA384 SHA256 ZLIB ZIP Uncompressed"
# How hard a passphrase is to guess: 256 times gpg's least. It is paid once each time that a keyring is opened.
_STRETCHING = 1 << 24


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


class KeyPair(NamedTuple):
    private: str
    public: str
    fingerprint: str

    def __repr__(self) -> str:
        return f"KeyPair({self.fingerprint})"


def generate_key(name: str, passphrase: str | None, *, days: int = 0, bits: int = 4096) -> KeyPair:
    """An RSA key with one encryption subkey, armoured. It expires after `days`, or never if that is 0."""
    # gpg reads each from a line of its own, and trims it.
    if not all(text and text.isprintable() and text == text.strip() for text in (name, passphrase) if text is not None):
        raise ConfigError("a key's name and passphrase must each be one line, with no space at either end")
    parameters = [
        "Key-Type: RSA",
        f"Key-Length: {bits}",
        "Key-Usage: sign",
        "Subkey-Type: RSA",
        f"Subkey-Length: {bits}",
        "Subkey-Usage: encrypt",
        f"Name-Real: {name}",
        f"Expire-Date: {days}",
        f"Preferences: {_PREFERENCES}",
        f"Passphrase: {passphrase}" if passphrase else "%no-protection",
    ]
    with open_home(_STRETCHING) as gpg:
        fingerprint = gpg.gen_key("\n".join([*parameters, ""])).fingerprint
        if not fingerprint:
            raise ConfigError(
                "gpg could not make the key", "Check that GnuPG 2.2 or later and gpg-agent are installed."
            )
        return _export(gpg, fingerprint, passphrase)


def split_keys(source: KeySource) -> list[KeyPair]:
    """Each private key in `source` by itself, oldest first."""
    with open_home(_STRETCHING) as gpg:
        return [_export(gpg, key.fingerprint, source.passphrase) for key in source.import_into(gpg, private=True)]


def public_keys(source: KeySource) -> dict[Key, str]:
    """The public half of each private key in `source`, oldest first. This needs no passphrase."""
    with open_home() as gpg:
        return {key: gpg.export_keys(key.fingerprint) for key in source.import_into(gpg, private=True)}


def _export(gpg: gnupg.GPG, fingerprint: str, passphrase: str | None) -> KeyPair:
    private = gpg.export_keys(fingerprint, secret=True, passphrase=passphrase or None, expect_passphrase=False)
    if not private:
        raise ConfigError(f"the passphrase does not open the PGP key {fingerprint}", "Correct it.")
    return KeyPair(private, gpg.export_keys(fingerprint), fingerprint)
