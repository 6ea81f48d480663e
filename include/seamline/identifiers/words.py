"""Reduces text to lower-case ASCII words, with a compiled kernel. Names and addresses are compared in this form."""

import string
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import polars as pl

from seamline.identifiers.text import LONGEST_VALUE, romanise
from seamline.kernels.compiled import Array, kernel
from seamline.kernels.hashing import HashIndex
from seamline.kernels.texts import Texts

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
        end = min(end, start + LONGEST_VALUE)
        if end > start and new_data[end - 1] == _SPACE:
            end -= 1
        new_offsets[row + 1] = end
