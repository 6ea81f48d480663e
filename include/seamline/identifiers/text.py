"""What the cleaners share. A missing value is the empty text, never null."""

import string
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import numpy as np
import polars as pl
from anyascii import anyascii

from seamline.kernels.compiled import Array, kernel
from seamline.kernels.hashing import HashIndex
from seamline.kernels.texts import Texts

SEPARATOR = "\x1f"
"""Between the values of a packed record."""
PLACEHOLDER = "\x1e"
"""Starts a value that only stands in for a real one. It is kept so that it can be reported."""

_LONGEST_VALUE = 200
_SPACE = ord(" ")
_NOT_ASCII = 0x80
_Cleaned = TypeVar("_Cleaned", pl.Series, pl.DataFrame)


def alphabet(kept: str, spaces: str = "") -> Array:
    """A table for `translate`: letters among `kept` are lower-cased, `spaces` part words, and the rest is dropped."""
    table = np.zeros(256, np.uint8)
    for char in kept:
        table[[ord(char), ord(char.upper())]] = ord(char)
    table[[ord(char) for char in spaces]] = _SPACE
    return table


LETTERS = alphabet(string.ascii_lowercase)
LETTERS_AND_DIGITS = alphabet(string.ascii_lowercase + string.digits)


@lru_cache(maxsize=8)
def blanks(length: int) -> pl.Series:
    return pl.repeat("", length, eager=True)


def per_distinct(values: pl.Series, clean: Callable[[pl.Series], _Cleaned]) -> _Cleaned:
    """Clean each distinct value once."""
    if not values.ne("").any():
        return clean(values[:1])[np.zeros(len(values), np.uint32)]
    index = HashIndex(values.hash().to_numpy() | 1)
    rows = np.full(len(index.table), -1, np.int32)
    rows[index.places] = np.arange(len(values))
    chosen = rows.compress(rows >= 0)
    rows[index.places[chosen]] = np.arange(len(chosen))
    return clean(values[chosen])[rows.take(index.places).view(np.uint32)]


def where(values: pl.Series, chosen: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Change only the chosen values: polars would evaluate a costly expression on all of them."""
    if not chosen.any():
        return values
    rows = chosen.arg_true()
    return values.clone().scatter(rows, change(values[rows]))


def romanise(values: pl.Series) -> pl.Series:
    """Spell every script in ASCII, so that a name matches its transliteration and its unaccented form."""
    return where(values, values.str.len_bytes() != values.str.len_chars(), lambda rest: per_distinct(rest, _in_ascii))


def _in_ascii(values: pl.Series) -> pl.Series:
    return pl.Series([anyascii(value) for value in values.str.normalize("NFKC")], dtype=pl.String)


def simplify(values: pl.Series, table: Array) -> pl.Series:
    """Romanise, then translate."""
    texts = Texts.of(values)
    return _translated(texts if texts.data.max(initial=0) < _NOT_ASCII else Texts.of(romanise(values)), table)


def translate(values: pl.Series, table: Array) -> pl.Series:
    """Map ASCII text through an `alphabet`, leaving single spaces between words and none around them."""
    return _translated(Texts.of(values), table)


def _translated(texts: Texts, table: Array) -> pl.Series:
    translated = Texts(np.zeros_like(texts.offsets), np.empty_like(texts.data))
    _translate(*texts, table, *translated)
    return translated.to_series()


@kernel
def _translate(offsets: Array, data: Array, table: Array, new_offsets: Array, new_data: Array) -> None:
    end = 0
    for row in range(len(offsets) - 1):
        start, previous, text = end, _SPACE, data[offsets[row] : offsets[row + 1]]
        for position in range(len(text)):
            # Each character is written, and then kept or not: a branch here would be hard to predict.
            char = new_data[np.uint64(end)] = table[text[position]]
            end += (char != 0) & ((char != _SPACE) | (previous != _SPACE))
            previous = char or previous
        end = min(end, start + _LONGEST_VALUE)
        if end > start and new_data[end - 1] == _SPACE:
            end -= 1
        new_offsets[row + 1] = end


def mark_placeholders(values: pl.Series, is_placeholder: pl.Series) -> pl.Series:
    return where(values, is_placeholder & (values != ""), lambda marked: PLACEHOLDER + marked)


def or_else(values: pl.Series, fallback: pl.Series) -> pl.Series:
    return values.zip_with(values != "", fallback) if fallback.ne("").any() else values


def extract(values: pl.Series, pattern: str) -> pl.Series:
    """The pattern's first group, or the empty text."""
    return values.str.extract(pattern).fill_null("")


def extract_where(values: pl.Series, chosen: pl.Series, pattern: str) -> pl.Series:
    """As `extract`, but trying only the chosen values."""
    rows = chosen.arg_true()
    return (
        blanks(len(values)).clone().scatter(rows, extract(values[rows], pattern)) if len(rows) else blanks(len(values))
    )


def blank_where(values: pl.Series, chosen: pl.Series) -> pl.Series:
    return values.zip_with(~chosen, blanks(1))
