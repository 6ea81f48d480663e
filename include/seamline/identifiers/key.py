"""Attributes, whose punctuation does not matter, and keys, whose every character does."""

import polars as pl

from seamline.config.placeholders import NON_KEYS, NON_VALUES, ONLY_ZEROS
from seamline.identifiers.text import PLACEHOLDER, SEPARATOR, mark_placeholders
from seamline.identifiers.words import LETTERS_AND_DIGITS, simplify


def clean_attribute(values: pl.Series) -> pl.Series:
    text = simplify(values, LETTERS_AND_DIGITS)
    return mark_placeholders(text, text.is_in(NON_VALUES) | text.str.contains(r"^(?:0{4,}|9{6,})$"))


def clean_key(values: pl.Series) -> pl.Series:
    key = _plain(values)
    return mark_placeholders(key, key.is_in(NON_KEYS) | key.str.contains(ONLY_ZEROS))


def clean_separation_key(values: pl.Series) -> pl.Series:
    """A flag can separate people, so 0 and false are values here."""
    key = _plain(values)
    return mark_placeholders(key, key.is_in((*NON_VALUES, "n/a")))


def _plain(values: pl.Series) -> pl.Series:
    return values.str.strip_chars().str.to_lowercase().str.replace_many([SEPARATOR, PLACEHOLDER], ["\\x1f", "\\x1e"])
