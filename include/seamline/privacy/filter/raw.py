"""Looks for erased people in a file that no feed describes."""

from contextlib import closing, suppress
from typing import BinaryIO

import polars as pl

from seamline.config.reading import Reading
from seamline.errors import ConfigError, DataError
from seamline.formats import read_stream
from seamline.privacy.filter.rows import ErasureFilter

_BLOCK_BYTES = 4 << 20


def mentions_erased(erased: ErasureFilter, file: BinaryIO, name: str) -> bool:
    """Whether a seekable file mentions them: in its cells if its format has any, or else in its bytes."""

    def has_email(texts: list[str]) -> bool:
        return bool(erased.has_their_email(pl.Series(texts, dtype=pl.String)).any())

    with suppress(ConfigError, DataError), closing(read_stream(file, name, Reading())) as stream:
        if any(erased.apply(rows.batch).is_changed or has_email([bad.text for bad in rows.bad]) for rows in stream):
            return True
    file.seek(0)
    blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES), b"")
    return any(has_email([block.decode(errors="replace")]) for block in blocks)
