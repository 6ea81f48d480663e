"""Makes keys that any partner's PGP software can encrypt to, and takes key files apart."""

from typing import NamedTuple

import gnupg

from seamline.errors import ConfigError
from seamline.pgp.gpg import open_home
from seamline.pgp.keys import Key, KeySource

# Naming the preferences leaves out OCB, whose packets many libraries cannot read.
_PREFERENCES = "AES256 AES192 AES SHA512 SHA384 SHA256 ZLIB ZIP Uncompressed"
# How hard a passphrase is to guess: 256 times gpg's least. It is paid once each time that a keyring is opened.
_STRETCHING = 1 << 24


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
