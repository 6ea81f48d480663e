"""Which rejected rows count as opt-outs, and the later rows that supersede them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import polars as pl
import pyarrow as pa

from seamline.config.feeds import Feed
from seamline.config.project import tables_with, tagged_columns
from seamline.config.tags import consent_tags, split_tag
from seamline.config.words import NO, YES
from seamline.engine import Rows
from seamline.lake.history import parts_of
from seamline.lake.ledger import Ledger, in_effect
from seamline.lake.record_key import as_text
from seamline.load.parse.rejects import stored_rejects
from seamline.sql.lineage import Lineage
from seamline.tagged_rows import TaggedReader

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
        return _may_say_no(lineage.project.feeds[feed], *tags)
    if stating.keys() & lineage.files.keys():
        return pl.lit(True)  # Only the query knows what the columns mean, and it never sees the row.
    traits = (trait for table in stating.values() for tag in tags for trait in tagged_columns(table, tag))
    return pl.any_horizontal(pl.lit(False), *map(_mentions, traits))


def _mentions(trait: str) -> pl.Expr:
    """Whether a rejected event names a trait. It may spell `email_opt_out` as `emailOptOut`, or nest it."""
    return pl.col("text").str.contains("(?i)" + r"(?:[\W_]*|\W*\{.*\W)".join(trait.split("_")))


def _may_say_no(feed: Feed, opted_in: str, opted_out: str) -> pl.Expr:
    """Whether a row of a feed that has consent columns does anything but plainly allow contact."""
    is_split = pl.col("column").is_not_null()
    as_json = pl.when(is_split).then(pl.col("lines").list.first().struct.field("cells").list.first())
    cells = as_json.str.json_decode(pl.Struct(dict.fromkeys(feed.columns, pl.String)))
    doubts = [~is_split]
    for name, column in feed.columns.items():
        word = cells.struct.field(name).str.strip_chars().str.to_lowercase().replace("", None)
        if opted_out in column.tag:
            doubts.append(~word.is_in(NO))
        if opted_in in column.tag and column.kind not in ("date", "datetime"):
            doubts.append(~word.is_in(YES))
        if {opted_in, opted_out} & set(column.tag):
            doubts.append((pl.col("column") == name) & word.is_null() & (pl.col("reason") != "is empty"))  # Not text.
    return pl.any_horizontal(doubts)


@dataclass
class Reject:
    """A rejected row, as far as it could be read."""

    delivery: int
    day: date
    row: int | None
    """None in an archive, where it counts from the member's start and `_row` does not."""
    is_split: bool
    guesses: list[dict[str, str | None]]
    """The ways that it may fill the feed's columns. A row that was split has one."""
    fields: set[str]
    """Every value in the row."""
    updated: dict[str, str | None]

    def values(self, column: str) -> set[str]:
        """What the row may have in a column. Where that is not known, any of its fields may be the one."""
        if self.is_split and column in self.guesses[0]:
            return set(filter(None, [self.guesses[0][column]]))
        return self.fields


def standing_rejects(reader: TaggedReader, name: str, channel: str) -> list[Reject]:
    """A feed's rejected rows that may opt out, and that no correction, snapshot or later row has superseded."""
    lineage, table = reader.snapshot.lineage, reader.snapshot[name]
    feed, ledger, doubt = lineage.project.feeds[name], Ledger.of(table), may_opt_out(lineage, name, channel)
    deliveries = sorted(in_effect(ledger.deliveries), key=lambda each: each.arrival.slot)
    paths = {each.arrival.id: each.arrival.path for each in deliveries}
    rejects = [
        _read(row, paths[row["_delivery"]])
        for rows in stored_rejects(lineage.project, table.store, name, ledger, deliveries)
        for row in rows.filter(doubt).iter_rows(named=True)
    ]
    if not rejects or not feed.key:
        return rejects
    ranks = {delivery: rank for rank, delivery in enumerate(paths)}
    current = reader.engine.read(table)
    markers = reader.engine.read_parts([part for part, _ in parts_of(ledger, deliveries, "deletes")], current.empty)
    good = Rows.chain([current, markers.filter(pl.col("_delivery").is_in(list(paths)))])
    updated = [table.schema.field(column) for column in feed.updated]
    for reject, row in list(with_their_keys(rejects, good, feed.key, table.schema)):
        if _is_later(row, reject, updated, ranks[row["_delivery"]] - ranks[reject.delivery]):
            _supersede(feed, reject, row)
    return [reject for reject in rejects if reject.fields]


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


def _read(row: Row, path: str) -> Reject:
    guesses = [json.loads(cells) for line in row["lines"] for cells in line["cells"]]
    fields = {field for line in row["lines"] for field in line["fields"]}
    fields.update(cell for cells in guesses for cell in cells.values() if cell)
    number, updated = row["row"] if row["file"] == path else None, json.loads(row["updated"] or "{}")
    return Reject(row["_delivery"], row["day"], number, row["column"] is not None, guesses, fields, updated)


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
    reject.fields = set() if reject.is_split or is_same_row else left
