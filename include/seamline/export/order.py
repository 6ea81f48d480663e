"""Puts a feed's rows in the order of their days, files and lines. How they are stored depends on the order of loads."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import polars as pl

from seamline.lake import Table
from seamline.lake.history import PROVENANCE
from seamline.lake.spill import Spill

_PLACE = "_place"
_BUCKET_ROWS = 250_000
_ROW_BITS = 40


def places(table: Table) -> pl.Series | None:
    """Where each stored row belongs, from 0; None if they are in order, as a derived table's always are."""
    if not set(PROVENANCE.names) <= set(table.schema.names):
        return None
    deliveries = table.scan().select("_day", "_file", "_delivery").unique().sort(pl.all()).collect()["_delivery"]
    number = pl.col("_delivery").replace_strict(deliveries, range(len(deliveries)), return_dtype=pl.Int64)
    positions = table.scan().select(number * (1 << _ROW_BITS) + pl.col("_row")).collect().to_series()
    return None if positions.is_sorted() else positions.rank("ordinal") - 1


def in_order(frames: Iterable[pl.DataFrame], places: pl.Series) -> Iterator[pl.DataFrame]:
    """Sorted a bucket at a time, which bounds memory."""
    with closing(Spill[int]()) as spill:
        for frame in frames:
            spill.sort_into([frame.with_columns(places.head(len(frame)).alias(_PLACE))], pl.col(_PLACE) // _BUCKET_ROWS)
            places = places.slice(len(frame))
        for bucket in sorted(spill.groups):
            yield pl.concat(spill.frames(bucket)).sort(_PLACE).drop(_PLACE)
