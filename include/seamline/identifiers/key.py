"""Keys: the ids that systems give their customers. Surrounding spaces never matter, and case usually does not.

Spellings that differ only in case are one key, so `m-77` and `M-77` from two systems join. But some systems tell ids
apart by case. A key is case-sensitive if one stitched source holds two of its spellings, or if two of them are each in
mixed case, like `AbCdE` and `AbCde`. Then only equal spellings are one key.

The functions that take `Text` work on a Series or in an expression.
"""

from typing import TypeVar

import polars as pl

from seamline.config.words import NON_KEYS, NON_VALUES, ONLY_ZEROS
from seamline.identifiers.text import PLACEHOLDER, SEPARATOR, mark_placeholders

Text = TypeVar("Text", pl.Series, pl.Expr)


def folded(values: Text) -> Text:
    """Each key in lower case, without surrounding spaces."""
    return values.str.strip_chars().str.to_lowercase()


def is_mixed_case(values: Text) -> Text:
    """Whether each text has both capital and small letters."""
    return values.str.contains(r"\p{Lu}") & values.str.contains(r"\p{Ll}")


def could_be_one_key(one: Text, other: Text) -> Text:
    """Whether two spellings are one key, as far as the two alone can tell. `case_sensitive` looks at all of them."""
    is_equal = one.str.strip_chars() == other.str.strip_chars()
    return is_equal | ((folded(one) == folded(other)) & ~(is_mixed_case(one) & is_mixed_case(other)))


def case_sensitive(spellings: pl.DataFrame) -> pl.Series:
    """The keys whose spellings are told apart.

    `spellings` has a `key`, which stands for the folded form, its `spelling`, and the `source` that holds it. A null
    source is unknown, and may be several.
    """
    held = spellings.select("key", "spelling", "source").unique()
    in_one_source = held.drop_nulls("source").filter(pl.struct("key", "source").is_duplicated())
    mixed = held.filter(is_mixed_case(pl.col("spelling"))).unique(["key", "spelling"])
    return pl.concat([in_one_source["key"], mixed["key"].filter(mixed["key"].is_duplicated())]).unique()


def clean_key(values: pl.Series) -> pl.Series:
    """The folded form as Stitch stores it: blank if missing, and marked if it is a placeholder."""
    key = key_spelling(values).str.to_lowercase()
    return mark_placeholders(key, key.is_in(NON_KEYS) | key.str.contains(ONLY_ZEROS))


def clean_separation_key(values: pl.Series) -> pl.Series:
    """As `clean_key`, except that 0 and false are values, since a flag can separate people."""
    key = key_spelling(values).str.to_lowercase()
    return mark_placeholders(key, key.is_in((*NON_VALUES, "n/a")))


def key_spelling(values: pl.Series) -> pl.Series:
    """Each key in its own case, with the characters that a packed record reserves escaped."""
    return values.str.strip_chars().str.replace_many([SEPARATOR, PLACEHOLDER], ["\\x1f", "\\x1e"])
