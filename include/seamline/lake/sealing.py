"""A few rows, encrypted with the lake's secret, so that nothing but Seamline reads them."""

import hashlib
import secrets

import polars as pl
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from seamline.lake.lake import Lake
from seamline.lake.parts import fresh_name

SEALED = ".sealed"
_NONCE_BYTES = 12


def seal(lake: Lake, folder: str, rows: pl.DataFrame) -> str:
    """Return the path of the new file."""
    path, nonce = f"{folder}/{fresh_name()}{SEALED}", secrets.token_bytes(_NONCE_BYTES)
    # The oldest level has no string views, which would drag along the text of rows that were filtered out.
    content = rows.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
    lake.store.write_bytes(path, nonce + _cipher(lake).encrypt(nonce, content, None))
    return path


def unsealed(lake: Lake, path: str) -> pl.DataFrame:
    content = lake.store.read_bytes(path)
    return pl.read_ipc_stream(_cipher(lake).decrypt(content[:_NONCE_BYTES], content[_NONCE_BYTES:], None))


def _cipher(lake: Lake) -> AESGCM:
    return AESGCM(hashlib.sha256(lake.secret + b"sealed rows").digest())
