"""Encrypts streams to one recipient, in the MDC format that every PGP library reads."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO, NoReturn, cast

import gnupg

from seamline.config.pgp import Encryption
from seamline.connections import Connections
from seamline.errors import ConfigError, TransientError
from seamline.pgp.gpg import CHUNK, GpgProcess, open_home
from seamline.pgp.keys import Key, KeySource, expiry_warnings
from seamline.pgp.packets import bare_subkey
from seamline.stores.base import BlockWriter

_ASK = "Ask the recipient for their current public key."
_UNSIGNED = "--allow-non-selfsigned-uid"


@contextmanager
def open_recipient(settings: Encryption, connections: Connections) -> Iterator[Recipient]:
    source = KeySource.from_settings(settings, connections)
    with open_home() as gpg:
        keys = source.import_into(gpg)
        subkey = _encryption_subkey(keys, source.origin).fingerprint
        exported = gpg.export_keys(f"{subkey}!", armor=False)
    with open_home() as gpg:
        # GnuPG 2.3 and later write OCB, which many libraries cannot read, to any key that advertises it. No option
        # stops them, so the key is imported without its preferences.
        gpg.import_keys(bare_subkey(exported), extra_args=[_UNSIGNED])
        yield Recipient(gpg, subkey, expiry_warnings(keys, source.origin, _ASK), armor=settings.armor)


class Recipient:
    """A destination's public key. It encrypts any number of files, from any number of threads."""

    def __init__(self, gpg: gnupg.GPG, subkey: str, warnings: list[str], *, armor: bool) -> None:
        self._gpg = gpg
        self.warnings = warnings
        # An export's ending chooses its compression; gpg's own is several times slower.
        options = [_UNSIGNED, "--cipher-algo", "AES256", "--compress-algo", "none"]
        if armor:
            options.append("--armor")
        self._arguments = [*options, "--recipient", f"{subkey}!", "--encrypt"]

    @contextmanager
    def encrypt(self, target: BinaryIO) -> Iterator[BinaryIO]:
        """A file whose bytes reach `target` encrypted. If the block raises, `target` cannot be decrypted."""
        with closing(GpgProcess(self._gpg, self._arguments)) as gpg:
            gpg.pump(lambda: shutil.copyfileobj(gpg.output, target, CHUNK))
            with BlockWriter(CHUNK, lambda block: _send(gpg, block)) as writer:
                yield cast(BinaryIO, writer)
            _send(gpg, bytes(writer.unsent))
            gpg.end_input()
            if gpg.wait() or "END_ENCRYPTION" not in gpg.status():
                _fail(gpg)


def _encryption_subkey(keys: list[Key], origin: str) -> Key:
    if len(keys) > 1:
        listed = ", ".join(key.fingerprint for key in keys)
        raise ConfigError(f"{origin} holds {len(keys)} PGP keys ({listed})", "Keep only the recipient's.")
    key = keys[0]
    named = f"the PGP key {key.fingerprint} in {origin}"
    subkeys = [subkey for subkey in key.subkeys if subkey.encrypts]
    usable = [subkey for subkey in subkeys if not subkey.revoked and not subkey.has_expired]
    if not subkeys:
        raise ConfigError(f"{named} has no encryption subkey", "Ask the recipient for a key with exactly one.")
    if key.revoked or all(subkey.revoked for subkey in subkeys):
        raise ConfigError(f"{named} is revoked, or its encryption subkey is", _ASK)
    if key.has_expired or not usable:
        what = named if key.has_expired else f"the encryption subkey of {named}"
        raise ConfigError(f"{what} expired on {key.usable_until or key.expires:%Y-%m-%d}", _ASK)
    if len(usable) > 1:
        raise ConfigError(
            f"{named} has {len(usable)} encryption subkeys, and the recipient may be able to read only one",
            "Ask them to export it with exactly one: `gpg --armor --export SUBKEY_ID!`.",
        )
    return usable[0]


def _fail(gpg: GpgProcess) -> NoReturn:
    exit_code = gpg.wait()  # If the target could not be written, this raises why.
    if "INV_RECP" in gpg.status():
        raise ConfigError("gpg refuses the recipient's key", _ASK, stage="encrypt") from None
    raise TransientError(f"gpg stopped with exit code {exit_code}", "Run again.", stage="encrypt") from None


def _send(gpg: GpgProcess, block: bytes) -> None:
    try:
        gpg.input.write(block)
    except BrokenPipeError:
        _fail(gpg)
