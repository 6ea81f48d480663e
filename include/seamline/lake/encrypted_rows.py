"""A few rows or a text, encrypted with the lake's secret, so that nothing but Seamline reads them."""

import hashlib

import polars as pl

from seamline.lake.lake import Lake
from seamline.lake.parts import fresh_name
from seamline.lake.spill import encoded

ENCRYPTED_SUFFIX = ".sealed"
SEALED = "seamline-sealed:"
"""Starts a text that is encrypted."""


def write_encrypted(lake: Lake, folder: str, rows: pl.DataFrame) -> str:
    """Write the rows to a new file in the folder, and return its path."""
    from seamline.cipher import encrypt  # Every export imports this module, and few have such rows.

    path = f"{folder}/{fresh_name()}{ENCRYPTED_SUFFIX}"
    lake.store.write_bytes(path, encrypt(_key(lake), encoded(rows)))
    return path


def read_encrypted(lake: Lake, path: str) -> pl.DataFrame:
    from seamline.cipher import decrypt

    return pl.read_ipc_stream(decrypt(_key(lake), lake.store.read_bytes(path)))


def sealed(lake: Lake, text: str) -> str:
    from seamline.cipher import encrypt

    return SEALED + encrypt(_key(lake), text.encode()).hex()


def unsealed(lake: Lake, text: str) -> str:
    """The text that was `sealed`. Any other text comes back as it is."""
    if not text.startswith(SEALED):
        return text
    from seamline.cipher import decrypt

    return decrypt(_key(lake), bytes.fromhex(text.removeprefix(SEALED))).decode()


def _key(lake: Lake) -> bytes:
    return hashlib.sha256(lake.secret + b"sealed rows").digest()
