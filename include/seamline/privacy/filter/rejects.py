"""The erasure filter for rejected rows, which it tells by the candidate values that parse stored with them."""

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash

from seamline.identifiers.email import EMAIL_IN_TEXT
from seamline.identifiers.finding import emails_in, phones_in
from seamline.identifiers.phone import can_exist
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


def rejects_as_rows(erased: ErasureFilter, rejects: pl.DataFrame) -> tuple[pa.RecordBatch, Mask]:
    """Each rejected row or line in the feed's columns as text, with its `_delivery`, and whether it is theirs.

    A field too many or too few shifts the columns on one side of it, so each column is read from the nearer end.
    """
    lines = rejects.select("_delivery", "lines").explode("lines")
    lines = lines.select("_delivery", pl.col("lines").struct.field("cells")).filter(pl.col("cells").list.len() > 0)
    start, end = (cells_of(lines["cells"].list.get(place)) for place in (0, -1))
    columns = {
        name: end[name] if 2 * place > start.num_columns and name in end.schema.names else start[name]
        for place, name in enumerate(start.schema.names)
    }
    rows = pa.record_batch(columns | {"_delivery": lines["_delivery"].rechunk().to_arrow()})
    return rows, erased.apply(start).is_theirs | erased.apply(end).is_theirs


def reject_keys(texts: pl.Series) -> pl.Series:
    """A record key for each rejected row or line, for those that have no usable one of their own."""
    return pl.Series([f"rejected-{xxhash.xxh3_64_hexdigest((text or '').encode())}" for text in texts], dtype=pl.String)


def is_one_row(line: pl.Expr, columns: int) -> pl.Expr:
    """Whether a line is too short to be two rows that lost a line break."""
    return line.str.count_matches(r"[,;|\t]") < 2 * (columns - 1)


def _is_listed(erased: ErasureFilter, texts: pl.Series) -> Mask:
    return erased.suppression.holds(erased.roles.key_kind, reject_keys(texts))


def _filter_cells(erased: ErasureFilter, rows: pl.DataFrame) -> pl.DataFrame:
    """Rows that were split, with any mention of an erased person blanked. The text is null if the row is theirs."""
    line = rows["lines"].list.first()
    cells = line.struct.field("cells").list.first()
    written, typed = erased.apply(cells_of(rows["text"])), erased.apply(cells_of(cells))
    is_theirs = written.is_theirs | typed.is_theirs | _is_listed(erased, rows["text"])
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
    """Texts that could not be split, without an erased person's lines. The text is null if nothing else is left.

    An unclosed quote can take in other people's rows, and any of those may be an opt-out, so they stay.
    """
    lines = rows.with_columns(pl.col("text").str.split("\n")).explode("text", "lines")
    fields = lines["lines"].struct.field("fields")
    is_theirs = erased.has_their_email(lines["text"] + " " + fields.list.join(" ")) | _has_their_id(erased, fields)
    is_listed = _is_listed(erased, lines["text"])
    is_theirs |= is_listed
    guesses = lines["lines"].struct.field("cells").to_frame().with_row_index("line").explode("cells").drop_nulls()
    cells = cells_of(guesses["cells"])
    guesses = guesses.with_columns(is_theirs=erased.apply(cells).is_theirs)
    is_theirs[guesses.filter("is_theirs")["line"].to_numpy()] = True
    text, theirs = pl.col("text"), pl.col("is_theirs")
    is_anothers = text.str.contains(_LOOKS_LIKE_A_ROW) & text.str.contains(EMAIL_IN_TEXT)
    is_kept = ~theirs & (is_anothers | ~theirs.any().over("reject"))
    lines = lines.with_columns(is_theirs=is_theirs).with_columns(is_kept=is_kept)
    if erased.roles.may_opt_out and is_theirs.any():
        # A line is their own if it reads so from its start, and is one row.
        starts = guesses.unique("line", keep="first").filter("is_theirs")["line"].implode()
        is_own = (pl.col("line").is_in(starts) & is_one_row(text, cells.num_columns)) | pl.Series(is_listed)
        lines = _with_others_contacts_only(erased, lines.with_row_index("line"), theirs & ~is_own)
    left = lines.group_by("reject", maintain_order=True).agg(pl.col("text", "lines").filter("is_kept"))
    return left.with_columns(text=pl.when(text.list.len() > 0).then(text.list.join("\n")), is_split=False)


def _with_others_contacts_only(erased: ErasureFilter, lines: pl.DataFrame, mentions: pl.Expr) -> pl.DataFrame:
    """A line that mentions an erased person may be another's opt-out, so others' addresses and keys in it are kept."""
    each = lines.filter(mentions).select("line", pl.col("lines").struct.field("fields")).explode("fields")
    emails, phones = emails_in(each["fields"]), phones_in(each["fields"], erased.roles.country)
    found = {"email": emails.filter("is_whole"), "phone": phones.filter(can_exist(phones["value"]))}
    others = pl.concat(some.join(erased.known(kind, some), on="place", how="anti") for kind, some in found.items())
    # Only what is written like a number: a fixed-width line can be cut through a name.
    others = others.filter(pl.col("text").str.contains(r"@|^[^\p{L}]+$"))
    kept = each[others["place"].unique().sort()]
    kept = pl.concat([_others_keys(erased, lines.filter(mentions)), kept]).unique(maintain_order=True)
    kept = kept.group_by("line").agg("fields")
    contacts = pl.when(pl.col("fields").is_not_null())
    return lines.join(kept, on="line", how="left", maintain_order="left").with_columns(
        text=contacts.then(pl.col("fields").list.join(",")).otherwise("text"),
        lines=contacts.then(pl.struct(cells=pl.lit([], pl.List(pl.String)), fields="fields")).otherwise("lines"),
        is_kept=contacts.then(True).otherwise("is_kept"),
    )


def _others_keys(erased: ErasureFilter, lines: pl.DataFrame) -> pl.DataFrame:
    """The `fields` that stand where each `line` should have a key, and that are no erased person's."""
    roles, found = erased.roles, [pl.DataFrame(schema={"line": pl.UInt32, "fields": pl.String})]
    guesses = lines.select("line", pl.col("lines").struct.field("cells")).explode("cells").drop_nulls()
    cells = pl.DataFrame(cells_of(guesses["cells"]))
    # Read from the end, a shifted line can have a name or a street where a key should be.
    is_start = guesses["line"].is_first_distinct()
    for column in (name for name in dict.fromkeys((*roles.key, *roles.owners)) if name in cells.columns):
        keys = cells[column]
        is_key = keys.str.contains(r"^[\w.:/-]+$") & (is_start | keys.str.contains(r"\d"))
        is_theirs = erased.suppression.holds(roles.key_kind, keys) | erased.is_their_phone(keys)
        for kind in roles.owners.values():
            is_theirs |= has_key(erased.suppression, kind, keys, roles.table)
        found.append(guesses.select("line", fields=keys).filter(is_key & ~pl.Series(is_theirs)))
    return pl.concat(found)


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
