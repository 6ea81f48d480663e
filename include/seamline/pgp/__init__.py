"""Streaming PGP through GnuPG, always in a private, temporary home."""

from seamline.pgp.decrypt import Keyring, PrivateKeys, open_keyring
from seamline.pgp.encrypt import Recipient, open_recipient
from seamline.pgp.keys import generate_key
from seamline.pgp.packets import looks_encrypted

__all__ = ["Keyring", "PrivateKeys", "Recipient", "generate_key", "looks_encrypted", "open_keyring", "open_recipient"]
