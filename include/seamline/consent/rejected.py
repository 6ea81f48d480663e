"""The rejected rows that count as opt-outs, and what can be read of whose they are."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate, pairwise
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa

from seamline.config.columns import NUMBER_KINDS, Column
from seamline.config.feeds import Feed
from seamline.config.tags import split_tag
from seamline.consent.doubts import may_refuse
from seamline.engine import Rows
from seamline.lake.history import parts_of, rows_of
from seamline.lake.ledger import Ledger, in_effect
from seamline.lake.record_key import as_text
from seamline.profiles.records import Sources

Row = dict[str, Any]
_SEPARATORS = r'[,;|\t\r\n"{}]'
_EMAIL = re.compile(r"(?<![\w.%+'-])[\w.%+'-]+@[\w.-]+")
_WHOLE_NUMBER = re.compile(r"\+?0*(\d+)(?:\.0*)?")


@dataclass
class Reject:
    delivery: int
    row: int | None
    """None in an archive, where it counts from the member's start and `_row` does not."""
    cells: dict[str, set[str]]
    """The spellings of each column's value. Empty if the row could not be split."""
    fields: set[str]
    """Every value in the row."""

    def values(self, column: str) -> set[str]:
        """Where the row has no such column, any of its fields may be the one."""
        return self.cells.get(column, self.fields)


def standing_rejects(sources: Sources, name: str, channel: str) -> list[Reject]:
    """A feed's rejected rows that may opt out, and that no correction, snapshot or later row has superseded."""
    lineage, table = sources.snapshot.lineage, sources.snapshot[name]
    project, doubt = lineage.project, may_refuse(lineage, table.name, channel)
    feed, ledger = project.feeds[table.name], Ledger.of(table)
    deliveries = sorted(in_effect(ledger.deliveries), key=lambda each: each.arrival.slot)
    paths = {each.arrival.id: each.arrival.path for each in deliveries}
    rejects = [
        _read(feed, row, paths[row["_delivery"]])
        for rows in rows_of(table.store, ledger, deliveries, "rejects")
        for row in rows.filter(doubt).iter_rows(named=True)
    ]
    if not rejects or not feed.key:
        return rejects
    order = _Order(feed, ZoneInfo(feed.timezone or project.timezone), {each: n for n, each in enumerate(paths)})
    current = sources.engine.read(table)
    markers = sources.engine.read_parts([part for part, _ in parts_of(ledger, deliveries, "deletes")], current.empty)
    good = Rows.chain([current, markers.filter(pl.col("_delivery").is_in(list(paths)))])
    for reject, row in list(with_their_keys(rejects, good, feed.key, table.schema)):
        if order.is_later(row, reject):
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


def _read(feed: Feed, row: Row, path: str) -> Reject:
    number = row["row"] if row["file"] == path else None
    if row["column"] is None:
        return Reject(row["_delivery"], number, {}, _fields(feed, row["text"]))
    raw = json.loads(row["text"])
    cells = {name: _spellings(raw.get(name) or "", column) for name, column in feed.columns.items()}
    nested = (_fields(feed, raw.get(name) or "") for name, column in feed.columns.items() if column.kind == "map")
    return Reject(row["_delivery"], number, cells, set().union(*cells.values(), *nested))


def _spellings(cell: str, column: Column) -> set[str]:
    """As it was written, and as the table would hold it."""
    bare = cell.strip()
    if not bare or bare in column.nulls:
        return set()
    if column.kind == "string":
        return {bare if column.trim else cell}
    return {_plain_number(bare.replace(",", "")) if column.kind == "integer" else bare}


def _fields(feed: Feed, line: str) -> set[str]:
    """Nothing about the line's layout is trusted, so it is cut wherever a field of the feed's files could end."""
    readings = [source.read for source in feed.sources]
    separators = [_SEPARATORS, *(re.escape(each.delimiter) for each in readings if each.delimiter)]
    pieces = re.split("|".join(separators), line) + _EMAIL.findall(line)
    for widths in (each.widths for each in readings if each.widths):
        pieces += [*line.split(), *(line[start:end] for start, end in pairwise([0, *accumulate(widths.values())]))]
    fields = {piece.strip(" :'[]") for piece in pieces} - {""}
    has_integers = any(column.kind == "integer" for column in feed.columns.values())
    return fields | set(map(_plain_number, fields)) if has_integers else fields


def _plain_number(text: str) -> str:
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def _supersede(feed: Feed, reject: Reject, row: Row) -> None:
    """A field of a malformed row may equal another's key by chance, so a later row clears only what it repeats."""
    tags = {name: {split_tag(tag).base for tag in column.tag} for name, column in feed.columns.items()}
    names = [name for name in feed.columns if name in feed.key or tags[name] & {"email", "phone", "fk"}]
    repeated = {str(row[name]).strip().lower() for name in names if row[name] is not None}
    left = {field for field in reject.fields if field.lower() not in repeated}
    is_same_row = any("@" in field for field in reject.fields) and not any("@" in field for field in left)
    reject.fields = set() if reject.cells or is_same_row else left


@dataclass(frozen=True)
class _Order:
    """The order in which rows of one key win, as far as a rejected row's place in it can be told."""

    feed: Feed
    zone: ZoneInfo
    ranks: dict[int, int]

    def is_later(self, row: Row, reject: Reject) -> bool:
        files_between = self.ranks[row["_delivery"]] - self.ranks[reject.delivery]
        for name in self.feed.updated:
            stated = self._typed(next(iter(reject.cells.get(name, ())), ""), self.feed.columns[name])
            if stated is None:
                return files_between > 0
            if row[name] != stated:
                return row[name] is not None and bool(row[name] > stated)
        return files_between > 0 or (files_between == 0 and reject.row is not None and row["_row"] > reject.row)

    def _typed(self, text: str, column: Column) -> date | Decimal | str | None:
        with suppress(ValueError):
            if column.kind == "date":
                return date.fromisoformat(text)
            if column.kind == "datetime":
                moment = datetime.fromisoformat(text)
                return moment if moment.tzinfo else moment.replace(tzinfo=self.zone)
        if column.kind in NUMBER_KINDS and text.isdecimal():
            return Decimal(text)
        return text if text and column.kind == "string" else None
