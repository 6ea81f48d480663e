"""A few rows, encrypted with the lake's secret, so that nothing but Seamline reads them."""

import hashlib

import polars as pl

from seamline.lake.lake import Lake
from seamline.lake.parts import fresh_name
from seamline.lake.spill import encoded

ENCRYPTED_SUFFIX = ".sealed"


def write_encrypted(lake: Lake, folder: str, rows: pl.DataFrame) -> str:
    """Write the rows to a new file in the folder, and return its path."""
    from seamline.cipher import encrypt  # Every export imports this module, and few have such rows.

    path = f"{folder}/{fresh_name()}{ENCRYPTED_SUFFIX}"
    lake.store.write_bytes(path, encrypt(_key(lake), encoded(rows)))
    return path


def read_encrypted(lake: Lake, path: str) -> pl.DataFrame:
    from seamline.cipher import decrypt

    return pl.read_ipc_stream(decrypt(_key(lake), lake.store.read_bytes(path)))


def _key(lake: Lake) -> bytes:
    return hashlib.sha256(lake.secret + b"sealed rows").digest()
