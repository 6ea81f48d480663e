"""Reads a file again from its history, when its landed copy was deleted because it held an erased person."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.feeds import Feed
from seamline.formats import BadRow, Rows
from seamline.lake.history import cells_of, parts_of, rows_of
from seamline.lake.ledger import DELETED, Delivery, Ledger
from seamline.lake.parts import read_part
from seamline.stores import Store


def recalled_rows(store: Store, ledger: Ledger, delivery: Delivery, feed: Feed) -> Iterator[Rows]:
    """A delivery's rows in the feed's columns, with the types that they had. A column that is new since is null."""
    for kind in ("rows", "deletes"):
        for part, _ in parts_of(ledger, [delivery], kind):
            for batch in read_part(store, part):
                own = batch.filter(batch["_delivery"].to_numpy() == delivery.arrival.id)
                marked = _in_columns(own, feed).append_column(DELETED, pa.repeat(kind == "deletes", len(own)))
                yield Rows("", marked, own["_row"].to_numpy())
    can_be_cast = all(column.kind not in ("map", "context") for column in feed.columns.values())
    for rejects in rows_of(store, ledger, [delivery], "rejects"):
        is_split = pl.col("column").is_not_null() & can_be_cast
        split, lines = rejects.filter(is_split), rejects.filter(~is_split)
        bad = [BadRow(*row) for row in lines.select("row", "reason", "text").iter_rows()]
        yield Rows("", _in_columns(cells_of(split["text"]), feed), split["row"].to_numpy().astype(np.int64), bad)


def _in_columns(batch: pa.RecordBatch, feed: Feed) -> pa.RecordBatch:
    nothing = pa.nulls(len(batch), pa.string())
    return pa.record_batch({name: batch[name] if name in batch.schema.names else nothing for name in feed.columns})
