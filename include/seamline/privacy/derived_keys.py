"""Finds the rows of a feed from which a query computes an erased person's key, by running that part of the query."""

from collections.abc import Iterator
from contextlib import closing, suppress

import polars as pl
import pyarrow as pa

from seamline.errors import ConfigError, DataError
from seamline.lake import Table
from seamline.lake.erasures import Suppression
from seamline.lake.history import cells_of
from seamline.privacy.filter.erased import has_key
from seamline.privacy.filter.roles import link_kind
from seamline.privacy.filter.rows import link_values
from seamline.privacy.lineage import DerivedKey, FeedMeaning, meanings
from seamline.privacy.tables import LakeTable
from seamline.scratch import scratch_folder
from seamline.sql.lineage import Lineage
from seamline.sql.query import Query
from seamline.sql.snapshot import Snapshot
from seamline.stores.folder import FolderStore

_MOST_QUERIES = 200


def with_derived_keys(feed: LakeTable, suppression: Suppression, *, only_current: bool = False) -> Suppression:
    """The suppression list with the feed's values that its keys are computed from."""
    for key in meanings(feed.context.project).get(feed.name, FeedMeaning()).derived:
        if not feed.has_history or not set(key.columns) <= set(feed.table.schema.names):
            continue
        for rows in _evaluated(feed, key, _distinct(feed, key.columns, only_current=only_current)):
            computed = pl.Series(rows["_key"])
            is_record = key.kind.startswith("record ")
            is_theirs = suppression.holds(key.kind, computed) if is_record else has_key(suppression, key.kind, computed)
            theirs = link_values(rows.filter(is_theirs), key.columns)
            suppression = suppression.adding(link_kind(feed.name, key.columns), theirs)
    return suppression


def _distinct(feed: LakeTable, columns: tuple[str, ...], *, only_current: bool) -> list[pl.DataFrame]:
    """The values of these columns in the table, and the further ones in its history and its rejected rows."""
    empty = pl.DataFrame(feed.table.schema.empty_table().select(columns))

    def distinct(batches: Iterator[pa.RecordBatch]) -> pl.DataFrame:
        whole = (batch for batch in batches if set(columns) <= set(batch.schema.names))
        typed = (pl.DataFrame(batch).select(columns).cast(empty.schema, strict=False).unique() for batch in whole)
        return pl.concat([empty, *typed]).unique()

    current = distinct(feed.read(feed.table.parts, list(columns)))
    if only_current:
        return [current]
    readings = (each["lines"].explode().struct.field("cells").explode().drop_nulls() for each in feed.rejects())
    others = distinct(feed.versions(list(columns))), distinct(map(cells_of, readings))
    return [current, *(each.join(current, on=columns, how="anti", nulls_equal=True) for each in others)]


def _evaluated(feed: LakeTable, key: DerivedKey, frames: list[pl.DataFrame]) -> Iterator[pa.RecordBatch]:
    """The rows, each with the `_key` that the query gives it."""
    frames = [rows for rows in frames if len(rows)]
    if key.sql == f"`{key.columns[0]}`":
        for rows in frames:
            yield from rows.with_columns(_key=pl.first().cast(pl.String)).to_arrow().to_batches()
        return
    from seamline.sql.engines.sail import SailSession

    snapshot = Snapshot(feed.context.lake, Lineage(feed.context.project))
    query = Query(f"SELECT *, CAST({key.sql} AS STRING) AS _key FROM {feed.name}")
    with scratch_folder("keys") as folder, closing(SailSession(snapshot, feed.context.now)) as session:

        def run(rows: pl.DataFrame) -> list[pa.RecordBatch]:
            change = Table(FolderStore(folder / f"{rows.hash_rows().sum()}"), feed.name).change(rows.to_arrow().schema)
            change.write([rows.to_arrow()])
            snapshot.advance(change.commit())
            return [batch for table in session.run(query)[1] for batch in table.to_batches()]

        # A cast can fail on a value that the query's WHERE, or a correction, has kept from it. Halving leaves that out.
        for _ in range(_MOST_QUERIES):
            if not frames:
                return
            rows = frames.pop(0)
            with suppress(ConfigError, DataError):
                yield from run(rows)
                continue
            if len(rows) > 1:
                frames += rows.sort(pl.all()).iter_slices((len(rows) + 1) // 2)
