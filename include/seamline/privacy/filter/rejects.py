"""The erasure filter for rejected rows, which it tells by the candidate values that parse stored with them."""

import numpy as np
import polars as pl

from seamline.identifiers.email import EMAIL_IN_TEXT
from seamline.lake.erasures import Mask
from seamline.lake.history import cells_of
from seamline.privacy.filter.erased import has_key
from seamline.privacy.filter.nested import as_batch
from seamline.privacy.filter.roles import DEVICE
from seamline.privacy.filter.rows import ErasureFilter, Filtered

_SHORTEST_TELLING_FIELD = 6
_LOOKS_LIKE_A_ROW = r'[,;|\t"{}]|\s{2,}'


def filter_rejects(erased: ErasureFilter, rejects: pl.DataFrame) -> Filtered:
    """`rejects` has the columns of REJECTS, with its `lines`."""
    numbered = rejects.select("text", "lines", is_split=pl.col("column").is_not_null()).with_row_index("reject")
    edited = [numbered.clear()]
    for (is_split,), rows in numbered.group_by("is_split"):
        edited.append(_filter_cells(erased, rows) if is_split else _filter_lines(erased, rows))
    after = pl.concat(edited).sort("reject")
    is_theirs = (after["text"].is_null() & rejects["text"].is_not_null()).to_numpy()
    is_changed, never = after["text"].ne_missing(rejects["text"]).to_numpy(), np.zeros(len(rejects), np.bool_)
    return Filtered(as_batch(rejects.with_columns(after["text"], after["lines"])), is_theirs, is_changed, never, never)


def _filter_cells(erased: ErasureFilter, rows: pl.DataFrame) -> pl.DataFrame:
    """Rows that were split, with any mention of an erased person blanked. The text is null if the row is theirs."""
    line = rows["lines"].list.first()
    cells = line.struct.field("cells").list.first()
    written, typed = erased.apply(cells_of(rows["text"])), erased.apply(cells_of(cells))
    is_theirs = written.is_theirs | typed.is_theirs
    if (traits := erased.roles.traits) in written.batch.schema.names:
        is_theirs |= erased.has_their_email(pl.Series(cells_of(rows["text"])[traits]))
    is_mentioning = pl.Series(written.is_mentioning | typed.is_mentioning)
    text = _as_json(written).zip_with(is_mentioning, rows["text"])
    # A field of a nested cell goes with the mention that it was part of.
    pairs = zip(line.struct.field("fields").to_list(), text, is_mentioning, strict=True)
    fields = [[field for field in own if not is_edited or field in left] for own, left, is_edited in pairs]
    lines = pl.struct(
        cells=pl.concat_list(pl.lit(_as_json(typed).zip_with(is_mentioning, cells))),
        fields=pl.lit(pl.Series(fields, dtype=pl.List(pl.String))),
    )
    return rows.with_columns(text=text.set(pl.Series(is_theirs), None), lines=pl.concat_list(lines))


def _as_json(filtered: Filtered) -> pl.Series:
    return pl.DataFrame(filtered.batch).to_struct().struct.json_encode()


def _filter_lines(erased: ErasureFilter, rows: pl.DataFrame) -> pl.DataFrame:
    """Texts that could not be split, without an erased person's lines. The text is null if no other's line is left.

    An unclosed quote can take in other people's rows, and any of those may be an opt-out, so they stay.
    """
    lines = rows.with_columns(pl.col("text").str.split("\n")).explode("text", "lines")
    is_theirs = erased.has_their_email(lines["text"]) | _has_their_id(erased, lines["lines"].struct.field("fields"))
    guesses = lines["lines"].struct.field("cells").to_frame().with_row_index("line").explode("cells").drop_nulls()
    is_theirs[guesses["line"].to_numpy()[erased.apply(cells_of(guesses["cells"])).is_theirs]] = True
    text, theirs = pl.col("text"), pl.col("is_theirs")
    is_anothers = ~theirs & text.str.contains(_LOOKS_LIKE_A_ROW) & text.str.contains(EMAIL_IN_TEXT)
    left = lines.with_columns(is_theirs=is_theirs).group_by("reject", maintain_order=True)
    left_over = left.agg(pl.col("text", "lines").filter(is_anothers | ~theirs.any()))
    return left_over.with_columns(text=pl.when(text.list.len() > 0).then(text.list.join("\n")), is_split=False)


def _has_their_id(erased: ErasureFilter, fields: pl.Series) -> Mask:
    """Whether each line has an erased person's key or phone, in a field that is too long to equal one by chance."""
    roles, each = erased.roles, fields.to_frame("field").with_row_index("line").explode("field")
    each = each.filter(pl.col("field").str.len_chars() >= _SHORTEST_TELLING_FIELD)
    is_theirs = erased.suppression.holds(roles.key_kind, each["field"]) | erased.is_their_phone(each["field"])
    for kind in (*roles.owners.values(), DEVICE):
        is_theirs |= has_key(erased.suppression, kind, each["field"], roles.table)
    found = np.zeros(len(fields), np.bool_)
    found[each["line"].to_numpy()[is_theirs]] = True
    return found
