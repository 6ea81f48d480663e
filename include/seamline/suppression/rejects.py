"""Sifts rejected rows, which are text: a row's cells as JSON, or a line that could not be split."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.feeds import Feed
from seamline.suppression import values
from seamline.suppression.sieve import Sieve, Sifted

_SEPARATORS = r'[,;|\t"{}]|\s{2,}'
_TELLING_LENGTH = 6
"""A shorter field may equal an id by chance, so it counts only in the id's own place."""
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
    return Sifted(rejects.set_column(place, "text", column), is_theirs, sifted.ne_missing(texts).to_numpy())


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
        is_theirs |= sieve.sift(cells.select([traits])).is_mentioning
    blanked = pl.DataFrame(sifted.batch).to_struct().struct.json_encode()
    return blanked.zip_with(pl.Series(sifted.is_mentioning), texts).set(pl.Series(is_theirs), None)


def _unpadded(cells: pa.RecordBatch, feed: Feed | None) -> pa.RecordBatch:
    kinds = {name: column.kind for name, column in feed.columns.items()} if feed else {}
    frame = pl.DataFrame(cells).with_columns(pl.all().str.strip_chars())
    numbers = (_as_integer(pl.col(name)) for name in frame.columns if kinds.get(name) == "integer")
    return pa.RecordBatch.from_struct_array(frame.with_columns(numbers).to_struct().rechunk().to_arrow())


def _as_integer(text: pl.Expr) -> pl.Expr:
    return text.str.replace(r"^\+?0*(\d+)(?:\.0*)?$", "$1")


def _sift_lines(sieve: Sieve, feed: Feed | None, texts: pl.Series) -> pl.Series:
    """An unclosed quote can swallow other people's rows, and any of those may be an opt-out, so they stay."""
    lines = texts.str.split("\n").to_frame("line").with_row_index("reject").explode("line")
    mentions = Sieve(sieve.suppression, replace(sieve.roles, key=())).sift(
        pa.record_batch({"": lines["line"].to_arrow()})
    )
    is_theirs = mentions.is_mentioning.copy()
    is_theirs[_lines_with_their_ids(sieve, feed, lines["line"])] = True
    lines = lines.with_columns(is_theirs=is_theirs, is_a_row=_LINE.str.count_matches(_SEPARATORS) > 0)
    is_anothers = ~pl.col("is_theirs") & pl.col("is_a_row") & _LINE.str.contains(values.EMAIL)
    left = _LINE.filter(is_anothers | ~pl.col("is_theirs").any())
    rejects = lines.group_by("reject", maintain_order=True).agg(left)
    return rejects.select(pl.when(_LINE.list.len() > 0).then(_LINE.list.join("\n"))).to_series()


def _lines_with_their_ids(sieve: Sieve, feed: Feed | None, lines: pl.Series) -> list[int]:
    roles, holds, columns = sieve.roles, sieve.suppression.holds, list(feed.columns) if feed else []
    fields = _fields(lines, feed)
    phones = fields.select(values.plain("phone", _FIELD, roles.country)).to_series()
    found = holds(values.alone("phone"), phones)
    ids = [*roles.owners.items(), *([(roles.device, "device")] if roles.device else [])]
    ids += [(roles.key[0], roles.key_kind)] if len(roles.key) == 1 else []
    for column, kind in ids:
        is_integer = bool(feed and column in columns and feed.columns[column].kind == "integer")
        text = _as_integer(_FIELD) if is_integer else _FIELD
        text = text if kind == roles.key_kind else values.plain(kind, text, roles.country)
        # A field too many or too few shifts the columns on one side of it, and leaves those on the other.
        place = columns.index(column) if column in columns else 0
        is_in_place = (pl.col("place") == place) | (pl.col("width") - pl.col("place") == len(columns) - place)
        telling = pl.when(is_in_place | (text.str.len_chars() >= _TELLING_LENGTH)).then(text)
        found |= holds(kind, fields.select(telling).to_series())
    return list(np.unique(fields["number"].to_numpy()[found]))


def _fields(lines: pl.Series, feed: Feed | None) -> pl.DataFrame:
    readings = [source.read for source in feed.sources] if feed else []
    separators = [_SEPARATORS, *(pl.escape_regex(each.delimiter) for each in readings if each.delimiter)]
    separators += [r"\s" for each in readings if each.widths]
    marked = lines.str.replace_all(r'"\s*:', ",").str.replace_all('"', "").str.replace_all("|".join(separators), "\0")
    fields = marked.str.split("\0").to_frame("field").with_row_index("number")
    placed = fields.with_columns(width=_FIELD.list.len(), place=pl.int_ranges(_FIELD.list.len()))
    return placed.explode("field", "place").with_columns(_FIELD.str.strip_chars(" \r'[]"))
