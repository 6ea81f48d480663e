"""Sifts rejected rows, which are text: a row's cells as JSON, or a line that could not be split."""

import json
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.feeds import Feed
from seamline.lake.hashed_values import Mask
from seamline.privacy.filter import values
from seamline.privacy.filter.roles import DEVICE
from seamline.privacy.filter.sieve import Sieve, Sifted
from seamline.privacy.filter.texts import as_batch

_SEPARATORS = r'[,;|\t"{}]|\s{2,}'
_TELLING_LENGTH = 6
_LINE, _FIELD = pl.col("line"), pl.col("field")


def sift_rejects(sieve: Sieve, feed: Feed | None, rejects: pa.RecordBatch) -> Sifted:
    """`rejects` has the columns of REJECTS. `feed` is None if it has left the project."""
    texts, is_split = pl.Series(rejects["text"]), pl.Series(rejects["column"]).is_not_null()
    sifted = texts.clone()
    for chosen, sift in ((is_split, _sift_cells), (~is_split, _sift_lines)):
        if chosen.any():
            sifted.scatter(chosen.arg_true(), sift(sieve, feed, texts.filter(chosen)))
    place = rejects.schema.get_field_index("text")
    column = sifted.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(rejects["text"].type)
    is_theirs = (sifted.is_null() & texts.is_not_null()).to_numpy()
    is_changed, never = sifted.ne_missing(texts).to_numpy(), np.zeros(len(texts), np.bool_)
    return Sifted(rejects.set_column(place, "text", column), is_theirs, is_changed, never, never)


def cells_of(texts: pl.Series) -> pa.RecordBatch:
    """Rows that were split into cells, and did not cast."""
    rows = [json.loads(text) for text in texts]
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.record_batch({name: pa.array([row.get(name) for row in rows], pa.string()) for name in names})


def _sift_cells(sieve: Sieve, feed: Feed | None, texts: pl.Series) -> pl.Series:
    """Each text, blanked where it mentions an erased person, or null if it is theirs."""
    cells = cells_of(texts)
    sifted = sieve.sift(cells)
    # As the table would have held them: a whole number loses its padding, and an event's traits are values.
    is_theirs = sifted.is_theirs | sieve.sift(_unpadded(cells, feed)).is_theirs
    if (traits := sieve.roles.traits) in cells.schema.names:
        is_theirs |= sieve.is_in(pl.Series(cells[traits]))
    blanked = pl.DataFrame(sifted.batch).to_struct().struct.json_encode()
    return blanked.zip_with(pl.Series(sifted.is_mentioning), texts).set(pl.Series(is_theirs), None)


def _unpadded(cells: pa.RecordBatch, feed: Feed | None) -> pa.RecordBatch:
    kinds = {name: column.kind for name, column in feed.columns.items()} if feed else {}
    frame = pl.DataFrame(cells).with_columns(pl.all().str.strip_chars())
    numbers = pl.col([name for name in frame.columns if kinds.get(name) == "integer"])
    return as_batch(frame.with_columns(numbers.str.replace(r"^\+?0*(\d+)(?:\.0*)?$", "$1")))


def _sift_lines(sieve: Sieve, feed: Feed | None, texts: pl.Series) -> pl.Series:
    """An unclosed quote can swallow other people's rows, and any of those may be an opt-out, so they stay."""
    lines = texts.str.split("\n").to_frame("line").with_row_index("reject").explode("line")
    fields = _fields(lines["line"], feed)
    is_theirs = sieve.is_in(lines["line"]) | _has_their_id(sieve, fields)
    for cells in _as_if_split(fields, feed) if feed else ():
        is_theirs |= sieve.sift(_unpadded(cells, feed)).is_theirs
    is_anothers = ~pl.col("is_theirs") & _LINE.str.contains(_SEPARATORS) & _LINE.str.contains(values.EMAIL)
    left = _LINE.filter(is_anothers | ~pl.col("is_theirs").any())
    rejects = lines.with_columns(is_theirs=is_theirs).group_by("reject", maintain_order=True).agg(left)
    return rejects.select(pl.when(_LINE.list.len() > 0).then(_LINE.list.join("\n"))).to_series()


def _fields(lines: pl.Series, feed: Feed | None) -> pl.Series:
    """Each line, cut wherever a field of the feed's files could end."""
    readings = [source.read for source in feed.sources] if feed else []
    separators = [_SEPARATORS, *(pl.escape_regex(each.delimiter) for each in readings if each.delimiter)]
    separators += [r"\s+" for each in readings if each.widths]
    marked = lines.str.replace_all(r'"\s*:', ",").str.replace_all('"', "").str.replace_all("|".join(separators), "\0")
    return marked.str.split("\0").list.eval(pl.element().str.strip_chars(" \r'[]"))


def _as_if_split(fields: pl.Series, feed: Feed) -> Iterator[pa.RecordBatch]:
    """A field too many or too few shifts the columns on one side of it, and leaves those on the other."""
    for first in (0, -len(feed.columns)):
        cells = {name: fields.list.get(place, null_on_oob=True) for place, name in enumerate(feed.columns, first)}
        yield as_batch(pl.DataFrame(cells))


def _has_their_id(sieve: Sieve, fields: pl.Series) -> Mask:
    """In any field that is too long to equal one by chance."""
    roles, each = sieve.roles, fields.to_frame("field").with_row_index("line").explode("field")
    each = each.filter(_FIELD.str.len_chars() >= _TELLING_LENGTH)
    ids = {kind: values.plain(kind, _FIELD, roles.country) for kind in (*roles.owners.values(), DEVICE)}
    ids |= {roles.key_kind: _FIELD, values.alone("phone"): values.plain("phone", _FIELD, roles.country)}
    found = np.zeros(len(fields), np.bool_)
    for kind, value in ids.items():
        found[each["line"].to_numpy()[sieve.suppression.holds(kind, each.select(value).to_series())]] = True
    return found
