"""Guesses what a file's columns mean from their names. A wrong tag joins strangers, so a vague name gets none."""

import re
from collections.abc import Callable, Iterable, Mapping

import polars as pl
from anyascii import anyascii

from seamline.config.tags import split_tag

UPDATED_NAMES = (
    r"(date)?(last|zuletzt)?(updated?|modified|changed|gea(e)?ndert|aktualisiert|modifie|misajour|modificado|gewijzigd)"
    r"(at|on|date|datetime|time|timestamp|ts|dt|am|le|el|op)?"
)
"""What files call the date of a row's last change, as a pattern like those of `USUAL_NAMES`."""
_OWNER = "(customer|cust|member|contact|user|client|guest|kunden?|gast)?"
_SHAPES = {"email": r"^[^@\s]+@[^@\s]+$", "phone": r"([0-9][^0-9]*){7}"}


def guess_tags(
    columns: Iterable[str],
    names: Mapping[str, str],
    sample: Callable[[str], pl.Series],
    suits: Callable[[str, str], bool],
    taken: Iterable[str] = (),
) -> dict[str, str]:
    """A tag by column, for those whose name matches one of the tags' `names`, and whose type `suits` that tag.

    Emails and phones must also look like such in the column's `sample` of texts. Only they get a tag that an earlier
    column has, or that is `taken`.
    """
    tags: dict[str, str] = {}
    used = [split_tag(tag).base for tag in taken]
    for column in columns:
        name = re.sub("[^a-z0-9]", "", anyascii(column).lower())
        tag = next((tag for tag, pattern in names.items() if re.fullmatch(f"{_OWNER}({pattern})", name)), None)
        if not tag or not suits(column, tag):
            continue
        if _has_shape(sample(column), _SHAPES[tag]) if tag in _SHAPES else tag not in used:
            tags[column] = f"{tag}-{used.count(tag) + 1}" if tag in used else tag
            used.append(tag)
    has_parts = "given-name" in used and "surname" in used
    return {column: tag for column, tag in tags.items() if not (has_parts and tag == "full-name")}


def _has_shape(texts: pl.Series, shape: str) -> bool:
    texts = texts.str.strip_chars()
    return 2 * int(texts.str.contains(shape).sum()) >= int((texts != "").sum())
