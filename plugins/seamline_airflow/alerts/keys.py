"""Finds the PGP keys that are about to expire."""

from collections.abc import Iterator
from datetime import UTC, datetime

from seamline.config.pgp import Decryption, Encryption
from seamline.connections import Connections
from seamline.pgp.home import open_home
from seamline.pgp.keys import EXPIRY_NOTICE, KeySource, expiry_warnings

_NOTICE_DAYS = (0, 1, 3, 7, 14, EXPIRY_NOTICE.days)


def expiring_keys(settings: Decryption | Encryption, connections: Connections) -> Iterator[tuple[str, str, str]]:
    """For each, what identifies this notice of it, a sentence, and the remedy."""
    source = KeySource.from_settings(settings, connections)
    if isinstance(settings, Encryption):
        yield from _expiring(source, "Ask the recipient for their new public key, and put it in place of this one.")
        return
    rotate = "Run `seamline keys rotate`, send the new public key, and `seamline keys retire` once the sender uses it."
    yield from _expiring(source, rotate, private=True)
    if settings.signer_file:
        ask = "Ask the sender for their new public key, and add it to `signer_file`."
        yield from _expiring(KeySource.from_file(settings.signer_file), ask)


def _expiring(source: KeySource, remedy: str, *, private: bool = False) -> Iterator[tuple[str, str, str]]:
    with open_home() as gpg:
        keys = source.import_into(gpg, private=private)
    for key in keys:
        for warning in expiry_warnings([key], source.origin, ""):
            assert key.usable_until
            left = (key.usable_until - datetime.now(UTC)).total_seconds() / 86400
            notice = next(days for days in _NOTICE_DAYS if left <= days)
            yield f"{key.usable_until:%Y-%m-%d}.key.{key.fingerprint}.{notice}", warning.strip(), remedy
