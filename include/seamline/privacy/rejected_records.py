"""Reads rejected rows as the records that they would have been, and asks Stitch whose those are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from seamline.config.tags import split_tag
from seamline.context import Context
from seamline.identifiers.phone import can_exist, canonical_phone
from seamline.lake.history import cells_of
from seamline.lake.record_key import as_text, record_key
from seamline.privacy.filter.erased import could_be, is_an_id
from seamline.privacy.filter.names import name_columns, names_of
from seamline.privacy.filter.rejects import is_one_row, reject_keys
from seamline.privacy.lineage import meanings
from seamline.privacy.tables import LakeTable, lake_table

_LEAST_PROBABILITY = 0.2
_RIVAL = 0.5
"""A person whom a row fits this well is asked about it, though it fits another better."""
_CERTAIN = 1 - 1e-9
_MATCHES = pl.Schema({"table": pl.String, "key": pl.String, "person": pl.String, "confidence": pl.Float64})


@dataclass(frozen=True)
class RejectedRecords:
    """The rejected rows of a feed that is stitched, itself or through a SQL table."""

    feed: LakeTable
    rows: pl.DataFrame
    """The feed's columns as text, with `_key`, `_is_firm` and `_is_split`. A malformed line has a row for each way to
    read it. One whose key is missing, or is a differently named record's, goes by its `reject_keys`."""


def rejected_records(context: Context) -> list[RejectedRecords]:
    behind = {name for name, meaning in meanings(context.project).items() if meaning.profiles}
    stitched = {each.name for each in context.project.tagged_tables if each.is_stitched}
    feeds = (lake_table(context, name) for name in context.project.feeds if name in behind | stitched)
    found = ((feed, list(_readings(feed))) for feed in feeds)
    return [RejectedRecords(feed, _with_keys(feed, pl.concat(frames))) for feed, frames in found if frames]


def _readings(feed: LakeTable) -> Iterator[pl.DataFrame]:
    assert feed.feed
    roles, standing = feed.roles, [each.arrival.id for each in feed.ledger.deliveries if each.stands]
    columns, is_split = list(feed.feed.columns), pl.col("column").is_not_null()
    for rejects in (each.drop_nulls("text") for each in feed.rejects()):
        texts = pl.when(is_split).then(pl.concat_list("text")).otherwise(pl.col("text").str.split("\n"))
        lines = rejects.select(
            "lines", text=texts, _is_split=is_split, _is_firm=is_split & pl.col("_delivery").is_in(standing)
        ).explode("text", "lines")
        lines = lines.filter(pl.col("_is_split") | is_one_row(pl.col("text"), len(columns)))
        guesses = lines.select(
            "_is_split", "_is_firm", _line=reject_keys(lines["text"]), _cells=pl.col("lines").struct.field("cells")
        )
        if len(guesses := guesses.explode("_cells").drop_nulls()):
            cells = pl.DataFrame(cells_of(guesses["_cells"]))
            rows = guesses.drop("_cells").with_columns(
                cells[name] if name in cells.columns else pl.lit(None, pl.String).alias(name) for name in columns
            )
            # In a line whose columns have shifted, a postcode can stand where the phone should.
            phones = (name for name, kind in roles.contacts.items() if kind == "phone")
            is_real = {name: can_exist(canonical_phone(rows[name], roles.country)) for name in phones}
            yield rows.with_columns(pl.when(pl.col("_is_split") | real).then(name) for name, real in is_real.items())


def _with_keys(feed: LakeTable, rows: pl.DataFrame) -> pl.DataFrame:
    """A rejected row is a version of the record whose key it has, unless its name shows that it is somebody else."""
    roles, line = feed.roles, pl.col("_line")
    is_first = line.is_first_distinct()
    # Only a line's start is surely in its place. Any number can pass for a key, so the other readings give none.
    rows = rows.with_columns(pl.when(pl.col("_is_split") | is_first).then(pl.col(roles.owners.keys() & rows.columns)))
    # A comma too many in a name leaves the name at the line's start, and the contacts in their places from its end.
    named = [name for own in name_columns(roles, rows.columns) for name in own]
    rows = pl.concat(
        [rows, rows.with_columns(pl.col(named).first().over(line)).filter(~is_first, ~pl.col("_is_split"))]
    )
    if not roles.is_stitched or not roles.key:
        return rows.rename({"_line": "_key"})
    firsts = rows.filter(is_first)
    keys = firsts.select(record_key(roles.key, firsts.to_arrow().schema)).to_series()
    known, usable = _names_by_key(feed, keys), {}
    for mark, key, is_id, (*names, _) in zip(
        firsts["_line"], keys, is_an_id(keys), names_of(firsts, roles).iter_rows(), strict=True
    ):
        if is_id and could_be(set(names), known[key]):
            usable[mark] = key
            known[key].update(() if any(known[key]) else names)
    rows = rows.with_columns(_key=line.replace_strict(usable, default=None, return_dtype=pl.String))
    is_stray = pl.col("_key").is_null()
    rows = rows.with_columns(pl.when(~is_stray).then(pl.col(roles.key)), _key=pl.coalesce("_key", line))
    return rows.drop("_line")


def _names_by_key(feed: LakeTable, keys: pl.Series) -> defaultdict[str, set[str]]:
    """The given names that the records with these keys have had."""
    roles, found = feed.roles, defaultdict(set)
    named = [name for own in name_columns(roles, feed.table.schema.names) for name in own]
    for batch in feed.versions(list(dict.fromkeys([*roles.key, *named]))):
        if set(roles.key) <= set(batch.schema.names):
            texts = (as_text(name, batch.schema) for name in batch.schema.names)
            rows = pl.DataFrame(batch).select(*texts, _key=record_key(roles.key, batch.schema))
            rows = rows.filter(pl.col("_key").is_in(keys.implode()))
            for key, (*names, _) in zip(rows["_key"], names_of(rows, roles).iter_rows(), strict=True):
                found[key].update(names)
    return found


def matches_of(context: Context, rejected: list[RejectedRecords], stitched: pl.LazyFrame) -> pl.DataFrame:
    """Each `person` whom Stitch might give a rejected record that it has not seen, the highest `confidence` first."""
    asked, records = [], []
    for each in rejected:
        seen = stitched.filter(pl.col("table") == each.feed.name, pl.col("key").is_in(each.rows["_key"].implode()))
        rows = each.rows.filter(~pl.col("_key").is_in(seen.collect()["key"].implode()))
        for tags, tagged in _as_stitched(each.feed, rows) if len(rows) else ():
            asked.append((tags, tagged))
            records.append(rows.select(table=pl.lit(each.feed.name), key="_key"))
    if not asked:
        return _MATCHES.to_frame()
    from seamline.stitch.candidates import candidates

    found = candidates(context, asked).join(pl.concat(records).with_row_index("row").cast({"row": pl.Int64}), on="row")
    best = found.group_by("table", "key", person="person_id").agg(pl.max("probability").clip(0, _CERTAIN))
    # A row that fits two people is surely neither's.
    odds = pl.col("probability") / (1 - pl.col("probability"))
    best = best.with_columns(confidence=odds / (1 + odds.sum().over("table", "key")))
    best = best.filter(pl.col("probability") >= _LEAST_PROBABILITY).sort("confidence", "person", descending=True)
    is_likeliest = pl.struct("table", "key").is_first_distinct()
    return best.filter(is_likeliest | (pl.col("probability") >= _RIVAL)).select(_MATCHES.names())


def _as_stitched(feed: LakeTable, rows: pl.DataFrame) -> Iterator[tuple[Mapping[str, Any], pl.DataFrame]]:
    """The rows in the tagged columns of each stitched table that the feed fills."""
    project = feed.context.project
    for table in (each for each in project.tagged_tables if each.is_stitched):
        if table.name == feed.name:
            yield table.tags, rows.select(table.tags.keys())
        elif sources := (meaning := meanings(project).get(feed.name)) and meaning.profiles.get(table.name):
            # A key that the query computes is not the feed's, and may be another person's.
            is_copy = {column: bool(meaning.owners.keys() & set(own)) for column, own in sources.items()}
            tags = {
                column: table.tags[column]
                for column in sources
                if is_copy[column] or not any(split_tag(tag).base in ("fk", "loyalty-id") for tag in table.tags[column])
            }
            joined = (pl.concat_str(sources[name], separator=" ", ignore_nulls=True).alias(name) for name in tags)
            yield from [(tags, rows.select(joined))] if tags else ()
