"""Which rejected rows may hold a no, and the later rows that supersede them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import polars as pl
import pyarrow as pa

from seamline.config.consent_columns import ConsentColumn, consent_columns
from seamline.config.feeds import Feed
from seamline.config.project import Project, tables_with, tagged_columns
from seamline.config.tags import consent_tags, split_tag
from seamline.consent.words import NEGATIVE, NOT_OPTED_IN, as_word, meanings, said_by
from seamline.engine import Rows
from seamline.lake import Table
from seamline.lake.ledger import Delivery, ranks_of
from seamline.lake.record_key import as_text
from seamline.sql.lineage import Lineage

Row = dict[str, Any]


def feeds_behind(lineage: Lineage, table: str) -> list[str]:
    """The feeds whose rejected rows are missing from this table."""
    return sorted({table, *lineage.upstream(table)} & lineage.project.feeds.keys())


def may_opt_out(lineage: Lineage, feed: str, channel: str) -> pl.Expr:
    """A filter of the feed's rejected rows, for those that may hold an opt-out from the channel."""
    tags = consent_tags(channel)
    stating = {
        each.name: each for each in tables_with(lineage.project, *tags) if feed in feeds_behind(lineage, each.name)
    }
    if feed in stating:
        columns = (each for each in consent_columns(stating[feed]) if each.channel == channel)
        return pl.any_horizontal(said_in_rejects(lineage.project, feed, each).is_not_null() for each in columns)
    if stating.keys() & lineage.files.keys():
        return pl.lit(True)  # Only the query knows what the columns mean, and it never sees the row.
    traits = (trait for table in stating.values() for tag in tags for trait in tagged_columns(table, tag))
    return pl.any_horizontal(pl.lit(False), *map(_mentions, traits))


def _mentions(trait: str) -> pl.Expr:
    """Whether a rejected event names a trait. It may spell `email_opt_out` as `emailOptOut`, or nest it."""
    return pl.col("text").str.contains("(?i)" + r"(?:[\W_]*|\W*\{.*\W)".join(trait.split("_")))


def said_in_rejects(project: Project, feed: str, column: ConsentColumn) -> pl.Expr:
    """The no, bounce, complaint or unticked box that each of a feed's rejected rows may hold; else null."""
    is_split = pl.col("column").is_not_null()
    as_json = pl.when(is_split).then(pl.col("lines").list.first().struct.field("cells").list.first())
    word = as_word(as_json.str.json_decode(pl.Struct({column.name: pl.String})).struct.field(column.name))
    said = said_by(word, meanings(project, feed, column), column)
    if column.is_opt_in and project.feeds[feed].columns[column.name].kind in ("date", "datetime"):
        said = pl.lit(None, pl.String)
    is_not_text = (pl.col("column") == column.name) & word.is_null() & (pl.col("reason") != "is empty")
    refusal = pl.lit("no" if column.is_opt_in else column.if_true)
    return pl.when(~is_split | is_not_text).then(refusal).when(said.is_in([*NEGATIVE, NOT_OPTED_IN])).then(said)


@dataclass
class Reject:
    """A rejected row, as far as it could be read."""

    delivery: int
    day: date
    file: str
    line: int
    said: str
    row: int | None
    """None in an archive, where it counts from the member's start and `_row` does not."""
    is_split: bool
    guesses: list[dict[str, str | None]]
    """The ways that it may fill the feed's columns. A row that was split has one."""
    fields: set[str]
    """Every value in the row."""
    updated: dict[str, str | None]
    superseded_by: int | None = None
    """The delivery of a later row that takes its place."""

    def values(self, column: str) -> set[str]:
        """What the row may have in a column. Where that is not known, any of its fields may be the one."""
        if self.is_split and column in self.guesses[0]:
            return set(filter(None, [self.guesses[0][column]]))
        return self.fields


def supersede(feed: Feed, table: Table, good: Rows, deliveries: Sequence[Delivery], rejects: Sequence[Reject]) -> None:
    """Mark the rejects whose key one of the `good` rows has, if that is later."""
    ranks = ranks_of(deliveries)
    snapshots = {each.arrival.id for each in deliveries if each.arrival.snapshot}
    updated = [table.schema.field(column) for column in feed.updated]
    for reject, row in list(with_their_keys(rejects, good, feed.key, table.schema)):
        is_restated = row["_delivery"] in snapshots and row["_day"] > reject.day
        if is_restated or _is_later(row, reject, updated, ranks[row["_delivery"]] - ranks[reject.delivery]):
            _supersede(feed, reject, row)


def with_their_keys(
    rejects: Sequence[Reject], rows: Rows, key: Sequence[str], schema: pa.Schema
) -> Iterator[tuple[Reject, Row]]:
    """Each reject with each of the rows whose key it may have."""
    by_value = defaultdict(list)
    for reject in rejects:
        for value in reject.values(key[0]):
            by_value[value].append(reject)
    wanted = pl.Series(list(by_value), dtype=pl.String).implode()
    found = rows.filter(as_text(key[0], schema).is_in(wanted)).collect()
    for row in found.with_columns(_key_texts=pl.concat_list(as_text(c, schema) for c in key)).iter_rows(named=True):
        for reject in by_value[row["_key_texts"][0]]:
            if all(text in reject.values(column) for column, text in zip(key, row["_key_texts"], strict=True)):
                yield reject, row


def read_reject(row: Row, path: str) -> Reject:
    """A stored reject that has `said` too. `path` is its delivery's."""
    guesses = [json.loads(cells) for line in row["lines"] for cells in line["cells"]]
    fields = {field for line in row["lines"] for field in line["fields"]}
    fields.update(cell for cells in guesses for cell in cells.values() if cell)
    number, updated = row["row"] if row["file"] == path else None, json.loads(row["updated"] or "{}")
    place = row["_delivery"], row["day"], row["file"], row["row"]
    return Reject(*place, row["said"], number, row["column"] is not None, guesses, fields, updated)


def _is_later(row: Row, reject: Reject, updated: list[pa.Field], files_between: int) -> bool:
    """Whether a good row would have won over the rejected one that has its key."""
    for column in updated:
        own, stated = row[column.name], None
        with suppress(pa.ArrowInvalid):  # The column's type has changed since.
            stated = pa.scalar(reject.updated.get(column.name), pa.string()).cast(column.type).as_py()
        if stated is None:
            # Its time is unknown, but it cannot be after the day on which it came.
            day = own.date() if isinstance(own, datetime) else own
            return files_between > 0 and own is not None and (not isinstance(day, date) or day > reject.day)
        if own != stated:
            return own is not None and bool(own > stated)
    return files_between > 0 or (files_between == 0 and reject.row is not None and row["_row"] > reject.row)


def _supersede(feed: Feed, reject: Reject, row: Row) -> None:
    """A field of a malformed row may equal another's key by chance, so a later row clears only what it repeats."""
    tags = {name: {split_tag(tag).base for tag in column.tag} for name, column in feed.columns.items()}
    names = [name for name in feed.columns if name in feed.key or tags[name] & {"email", "phone", "fk"}]
    repeated = {str(row[name]).strip().lower() for name in names if row[name] is not None}
    left = {field for field in reject.fields if field.lower() not in repeated}
    is_same_row = any("@" in field for field in reject.fields) and not any("@" in field for field in left)
    reject.fields = left
    if reject.is_split or is_same_row or not left:
        reject.superseded_by = row["_delivery"]
