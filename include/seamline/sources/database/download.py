"""Pulls a table or a query from a database, as typed Parquet."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seamline.config.base import suggest
from seamline.config.templates import render
from seamline.connections import RowQuery
from seamline.errors import ConfigError
from seamline.formats import header_key
from seamline.lake.ledger import DELETED
from seamline.sources.database import DatabaseCourier
from seamline.sources.pull import Pull, PullResult
from seamline.sources.pull.watermarks import RowTracker, Watermark, parse_mark


def pull_database(courier: DatabaseCourier, pull: Pull) -> PullResult:
    query = courier.query and render(courier.query, {"day": pull.day})
    selection = RowQuery(courier.database_schema, courier.table, query)
    with pull.context.connections.database(courier.database).reader(pull.deadline) as reader:
        pull.usage.requests += 1
        columns = reader.columns(selection)
        fivetran = Fivetran(columns, pull)
        # A query about one day is that day's delivery, whatever columns it has.
        name = courier.watermark or (None if courier.is_dated else fivetran.watermark)
        selection = replace(selection, fractions=_fractions(columns, pull), first=fivetran.order)
        watermark = None
        if name:
            watermark = Watermark(_watermark_column(name, columns), courier.overlap, courier.overlap_ids, pull.zone)
            if (since := parse_mark(watermark.since(pull.cursor)) if pull.cursor else courier.start) is not None:
                selection = replace(selection, since=(watermark.column, since))
        tracker = RowTracker(watermark, pull.cursor)
        pull.usage.requests += 1
        with closing(reader.rows(selection)) as batches:
            first = next(batches)
            schema = fivetran.translate(first).schema
            with pq.ParquetWriter(pull.file, schema, compression="lz4", write_statistics=False) as writer:
                for batch in chain([first], batches):
                    tracker.add(batch)
                    pull.usage.rows = tracker.rows
                    pull.usage.size += batch.nbytes
                    writer.write_batch(fivetran.translate(batch))
    return tracker.result(".parquet")


def _watermark_column(name: str, columns: Mapping[str, bool]) -> str:
    found = name if name in columns else {column.lower(): column for column in columns}.get(name.lower())
    if not found:
        raise ConfigError(f"there is no column `{name}` to be the watermark", suggest(name, columns))
    if not columns[found]:
        raise ConfigError(f"the watermark `{name}` is not a time, a date or an exact number", "Cast it in a `query`.")
    return found


def _fractions(columns: Iterable[str], pull: Pull) -> frozenset[str]:
    declared = pull.feed.columns if pull.feed else {}
    names = [name for name, column in declared.items() if column.kind in ("float", "decimal")]
    keys = {header_key(header) for name in names for header in pull.headers[name]}
    return frozenset(column for column in columns if header_key(column) in keys)


class Fivetran:
    """Reads the columns by which Fivetran says when a row was synced and whether it was deleted.

    It changes nothing about a table without those columns, or a raw courier's.
    """

    def __init__(self, columns: Iterable[str], pull: Pull) -> None:
        own = {name.lower(): name for name in columns if name.lower().startswith("_fivetran_") and pull.feed}
        declared = {header_key(header) for headers in pull.headers.values() for header in headers}
        self._unwanted = [name for name in own.values() if header_key(name) not in declared]
        self._takes_changes = bool(pull.feed and pull.feed.key and pull.input and pull.input.load != "truncate")
        self.watermark = own.get("_fivetran_synced") if self._takes_changes else None
        # History mode keeps every version of a row, and marks the current one.
        self._flag = own.get("_fivetran_active") or own.get("_fivetran_deleted")
        self._means_gone = "_fivetran_active" not in own
        # There, and in a table with no key, an update retires one row and adds another, which has to come last.
        has_versions = self._takes_changes and own.keys() & {"_fivetran_active", "_fivetran_id"}
        self.order = (self._flag, self._means_gone) if self._flag and has_versions else None

    def translate(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Deleted rows become delete markers, or are left out of a whole table."""
        rows = batch.drop_columns(self._unwanted)
        if not self._flag:
            return rows
        is_gone = pc.equal(batch[self._flag].cast(pa.bool_()), self._means_gone).fill_null(False)
        return rows.append_column(DELETED, is_gone) if self._takes_changes else rows.filter(pc.invert(is_gone))
