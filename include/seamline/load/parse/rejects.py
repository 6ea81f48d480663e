"""Rejected rows: why each was rejected, and the values that consent and erasure need to tell whose it is."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import accumulate

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from seamline.config.feeds import Feed
from seamline.config.project import Project
from seamline.identifiers.email import EMAIL_IN_TEXT
from seamline.identifiers.text import where
from seamline.lake import record_key
from seamline.lake.history import REJECTS, cells_of, rows_of
from seamline.lake.ledger import Delivery, Ledger
from seamline.load.parse.binding import Binding
from seamline.load.parse.casting import cast_cells
from seamline.load.parse.cells import UNSETTLED, Cast, Cells, as_text
from seamline.load.parse.chunks import Chunk, Origin
from seamline.stores import Store

_SCHEMA = pl.DataFrame(REJECTS.empty_table()).schema
_MALFORMED = pl.Schema({"origin": pl.Int64, "row": pl.Int64, "reason": pl.String, "text": pl.String})
_PLACE = pl.Schema({"origin": pl.Int64, "_delivery": pl.Int64, "day": pl.Date, "file": pl.String})
_SEPARATORS = r'[,;|\t"{}]|\s{2,}'
_JSON_ESCAPES = r"(?:\\u[0-9a-fA-F]{4}|\\/)+"
_PADDED_NUMBER = r"^\+?0*(\d+)(?:\.0*)?$"
_LINE = pl.col("line")


def rejects_of(
    feed: Feed,
    zone: str,
    chunk: Chunk,
    casts: Mapping[str, Cast],
    problems: Mapping[str, pa.Array],
    is_rejected: NDArray[np.bool_],
    origins: Sequence[Origin],
) -> pl.DataFrame | None:
    """The chunk's malformed rows and those that did not cast, as REJECTS with each one's `origin` too."""
    found = []
    if chunk.bad:
        rows = pl.DataFrame([(origin, *bad) for origin, bad in chunk.bad], _MALFORMED, orient="row")
        day = origins[rows["origin"][0]].arrival.day
        found.append(rows.with_columns(_candidates_in_lines(feed, rows["text"], zone, day)))
    if is_rejected.any():
        typed = pa.record_batch({name: cast.values.filter(is_rejected) for name, cast in casts.items()})
        blamed = {name: each.filter(is_rejected) for name, each in problems.items()}
        found.append(_miscast(feed, chunk.only(is_rejected), typed, blamed))
    if not found:
        return None
    rows = pl.concat(found, how="diagonal")
    involved = {place: origins[place] for place in rows["origin"].unique()}
    places = [(place, each.arrival.id, each.arrival.day, each.name) for place, each in involved.items()]
    rows = rows.join(pl.DataFrame(places, _PLACE, orient="row"), on="origin").sort("origin", "row")
    return pl.concat([_SCHEMA.to_frame(), rows], how="diagonal")


def stored_rejects(
    project: Project, store: Store, feed: str, ledger: Ledger, deliveries: Sequence[Delivery]
) -> Iterator[pl.DataFrame]:
    """The rejected rows of these deliveries."""
    return (with_candidates(project, feed, rows) for rows in rows_of(store, ledger, deliveries, "rejects"))


def with_candidates(project: Project, table: str, rejects: pl.DataFrame) -> pl.DataFrame:
    """The same rows as REJECTS. Those that were stored without `lines` and `updated` get them from their text."""
    feed = project.feeds.get(table)  # It may have left the project.
    zone = (feed and feed.timezone) or project.timezone
    rejects = pl.concat([_SCHEMA.to_frame(), rejects], how="diagonal").with_row_index()
    done = [rejects.filter(pl.col("lines").is_not_null())]
    lacking = rejects.filter(pl.col("lines").is_null())
    for (_, day, is_split), rows in lacking.group_by("_delivery", "day", pl.col("column").is_not_null()):
        if is_split:
            raw = pl.DataFrame(cells_of(rows["text"]))
            columns = [name for name in raw.columns if feed and name in feed.columns and not _is_nested(feed, name)]
            candidates = _candidates_in_cells(feed, raw, _cast(feed, raw.select(columns), zone, day))
        else:
            candidates = _candidates_in_lines(feed, rows["text"], zone, day)
        done.append(rows.with_columns(candidates))
    return pl.concat(done).sort("index").drop("index")


def _miscast(feed: Feed, rows: Chunk, typed: pa.RecordBatch, problems: Mapping[str, pa.Array]) -> pl.DataFrame:
    """Rows that did not cast, each blamed on its first bad column."""
    is_real = {name: pl.when(pl.col(name) != UNSETTLED) for name in problems}
    raw = pl.DataFrame({name: as_text(rows.batch[name]).values for name in rows.batch.schema.names})
    return pl.DataFrame(problems).select(
        *_candidates_in_cells(feed, raw, typed),
        origin=rows.origins,
        row=rows.numbers,
        column=pl.coalesce(when.then(pl.lit(name)) for name, when in is_real.items()),
        reason=pl.coalesce(when.then(pl.col(name)) for name, when in is_real.items()),
        text=raw.to_struct().struct.json_encode(),
    )


def _candidates_in_cells(feed: Feed | None, raw: pl.DataFrame, typed: pa.RecordBatch) -> pl.DataFrame:
    """`lines` and `updated` of rows that were split. A cell is as its table would hold it, or else as written."""
    columns, cells = feed.columns if feed else {}, []
    for name in raw.columns:
        bare = raw[name].str.strip_chars()
        cell = bare.set(bare.is_in(["", *(columns[name].nulls if name in columns else ())]), None)
        if name in typed.schema.names and not pa.types.is_nested(typed[name].type):
            as_loaded = pl.DataFrame(typed.select([name])).select(record_key.as_text(name, typed.schema))
            cell = as_loaded.to_series().fill_null(cell)
        cells.append(cell)
    nested = (name for name in raw.columns if feed and name in columns and _is_nested(feed, name))
    maps = pl.concat_str(pl.lit(""), *nested, separator=",", ignore_nulls=True)
    line = pl.struct(cells=pl.concat_list(pl.struct(pl.all()).struct.json_encode()), fields=_fields(feed, maps))
    dated = [name for name in (feed.updated if feed else ()) if name in typed.schema.names]
    return pl.DataFrame(cells).select(lines=pl.concat_list(line), updated=_as_json(pa.table(typed.select(dated))))


def _candidates_in_lines(feed: Feed | None, texts: pl.Series, zone: str, day: date) -> pl.DataFrame:
    """`lines` and `updated` of texts that could not be split. An unclosed quote can put several rows in one text."""
    lines = texts.str.split("\n").to_frame("line").with_row_index("reject").explode("line")
    is_escaped = lines["line"].str.contains(_JSON_ESCAPES)
    lines = lines.with_columns(where(lines["line"], is_escaped, _unescaped))
    guesses = list(_guessed_cells(feed, lines)) if feed else []
    cells = [guess.to_struct().struct.json_encode() for guess in guesses]
    fields = pl.concat_list(_fields(feed, _LINE), *(pl.lit(cell) for guess in guesses for cell in guess))
    line = pl.struct(
        cells=pl.concat_list(map(pl.lit, cells)) if cells else pl.lit([], pl.List(pl.String)),
        fields=fields.list.drop_nulls().list.unique(maintain_order=True),
    )
    found = lines.select("reject", lines=line).group_by("reject", maintain_order=True).agg("lines")
    updated = pa.table({})
    # Only a time can be told from the other fields. If the guesses differ, the latest is the hardest to supersede.
    if feed and (dated := [name for name in feed.updated if feed.columns[name].kind in ("date", "datetime")]):
        times = (
            pl.DataFrame(_cast(feed, guess.select(dated), zone, day)).hstack([lines["reject"]]) for guess in guesses
        )
        updated = pl.concat(times).group_by("reject", maintain_order=True).max().drop("reject").to_arrow()
    return found.select("lines", updated=_as_json(updated))


def _cast(feed: Feed | None, raw: pl.DataFrame, zone: str, day: date) -> pa.RecordBatch:
    """Texts in the types of the feed's columns, with null for those that do not fit."""
    cells = (Cells.alone(each.to_arrow().cast(pa.string()), feed.columns[each.name], zone, day) for each in raw if feed)
    return pa.record_batch([cast_cells(each).values for each in cells], raw.columns)


def _as_json(typed: pa.Table) -> pl.Expr:
    """Typed values as texts that Arrow casts back without loss."""
    texts = pl.DataFrame({name: typed[name].cast(pa.string()) for name in typed.schema.names})
    return pl.lit(texts.to_struct().struct.json_encode()) if texts.width else pl.lit(None, pl.String)


def _is_nested(feed: Feed, column: str) -> bool:
    return feed.columns[column].kind in ("map", "context")


def _guessed_cells(feed: Feed, lines: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The ways that each line may fill the feed's columns, counted from its start and from its end.

    A field too many or too few, or one that is too wide, shifts the columns on one side of it and not on the other.
    """
    guesses = []
    if not all(source.read.widths for source in feed.sources):
        fields = lines.select(_cut(feed, _LINE))
        for first in (0, -len(feed.columns)):
            places = enumerate(feed.columns, first)
            guesses.append(fields.select(_LINE.list.get(at, null_on_oob=True).alias(name) for at, name in places))
    for source in (source for source in feed.sources if source.read.widths):
        widths = source.read.widths
        for first in (0, -sum(widths.values())):
            starts = zip(widths, accumulate(widths.values(), initial=first), strict=False)
            cut = lines.select(_LINE.str.slice(at, widths[name]).str.strip_chars().alias(name) for name, at in starts)
            guesses.append(pl.DataFrame(Binding(feed, source).select(cut.to_arrow().combine_chunks().to_batches()[0])))
    integers = [name for name, column in feed.columns.items() if column.kind == "integer"]
    return (
        guess.with_columns(pl.all().replace("", None)).with_columns(_unpadded(pl.col(integers))) for guess in guesses
    )


def _fields(feed: Feed | None, text: pl.Expr) -> pl.Expr:
    """Every part of a text that could be a value. Nothing about its layout is trusted."""
    parts = [_cut(feed, text), _cut(feed, text.str.replace_all('"', ",")), text.str.extract_all(EMAIL_IN_TEXT)]
    if feed and any(source.read.widths for source in feed.sources):
        parts.append(text.str.extract_all(r"\S+"))
    if feed and any(column.kind == "integer" for column in feed.columns.values()):
        parts += [part.list.eval(_unpadded(pl.element())) for part in parts]
    return pl.concat_list(parts).list.eval(pl.element().filter(pl.element() != "")).list.unique(maintain_order=True)


def _cut(feed: Feed | None, text: pl.Expr) -> pl.Expr:
    """A text, cut wherever a field of the feed's files could end."""
    delimiters = (source.read.delimiter for source in (feed.sources if feed else ()))
    separators = "|".join([_SEPARATORS, *(pl.escape_regex(each) for each in delimiters if each)])
    marked = text.str.replace_all(r'"\s*:', ",").str.replace_all('"', "").str.replace_all(separators, "\0")
    return marked.str.split("\0").list.eval(pl.element().str.strip_chars(" \r:'[]"))


def _unescaped(lines: pl.Series) -> pl.Series:
    """Lines of broken JSON, with jos\\u00e9 as josé."""
    texts = (re.sub(_JSON_ESCAPES, lambda found: json.loads(f'"{found[0]}"'), line) for line in lines)
    return pl.Series([text.encode(errors="replace").decode() for text in texts])


def _unpadded(text: pl.Expr) -> pl.Expr:
    return text.str.replace(_PADDED_NUMBER, "$1")
