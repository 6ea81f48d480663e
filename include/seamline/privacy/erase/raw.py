"""Looks for erased people in a file that no feed describes."""

from contextlib import closing
from typing import BinaryIO

import polars as pl

from seamline.config.reading import Reading
from seamline.errors import ConfigError, DataError
from seamline.formats import Rows, read_stream
from seamline.privacy.filter import Sieve

_LINE_BYTES = 4 << 20


def mentions_erased(sieve: Sieve, file: BinaryIO, name: str) -> bool:
    """Its cells are searched, or if it is in no format that has any, its bytes. `file` must be able to seek."""
    try:
        with closing(read_stream(file, name, Reading())) as stream:
            if any(_in_rows(sieve, rows) for rows in stream):
                return True
    except (ConfigError, DataError):
        pass
    file.seek(0)
    return any(_in_texts(sieve, [each.decode(errors="replace")]) for each in iter(lambda: _some_lines(file), b""))


def _some_lines(file: BinaryIO) -> bytes:
    return file.read(_LINE_BYTES) + file.readline(_LINE_BYTES)


def _in_rows(sieve: Sieve, rows: Rows) -> bool:
    return sieve.sift(rows.batch).is_changed or _in_texts(sieve, [bad.text for bad in rows.bad])


def _in_texts(sieve: Sieve, texts: list[str]) -> bool:
    return bool(sieve.is_in(pl.Series(texts, dtype=pl.String)).any())
