"""What the parsers of all kinds of identifier share. In a cleaned column, a missing value is the empty text."""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

import polars as pl
from anyascii import anyascii

SEPARATOR = "\x1f"
"""Stands between the values of a record that Stitch has packed into one text."""
PLACEHOLDER = "\x1e"
"""Starts a value that only stands in for a real one. It is kept so that it can be reported."""
FROM_EMAIL = "\x1d"
"""Starts a name that a record does not state, but its email spells."""
LONGEST_VALUE = 200


@lru_cache(maxsize=8)
def blanks(length: int) -> pl.Series:
    return pl.repeat("", length, eager=True)


def where(values: pl.Series, chosen: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """The values, with the chosen ones changed. `pl.when` would work out the change for all of them."""
    if not chosen.any():
        return values
    rows = chosen.arg_true()
    return values.clone().scatter(rows, change(values[rows]))


def romanise(values: pl.Series) -> pl.Series:
    """Spell every script in ASCII, so that a name matches its transliteration and its unaccented form."""
    return where(values, values.str.len_bytes() != values.str.len_chars(), _in_ascii)


def _in_ascii(values: pl.Series) -> pl.Series:
    distinct = values.unique()
    return values.replace_strict(distinct, [anyascii(value) for value in distinct.str.normalize("NFKC")])


def mark_placeholders(values: pl.Series, is_placeholder: pl.Series) -> pl.Series:
    return where(values, is_placeholder & (values != ""), lambda marked: PLACEHOLDER + marked)


def or_else(values: pl.Series, fallback: pl.Series) -> pl.Series:
    return values.zip_with(values != "", fallback) if fallback.ne("").any() else values


def first_filled(rows: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """Each row's first text that is not blank, in those of these columns that it has."""
    return reduce(or_else, (rows[name].fill_null("") for name in columns if name in rows.columns), blanks(len(rows)))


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
