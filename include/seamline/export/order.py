"""Puts a feed's rows in the order of their days, files and lines. How they are stored depends on the order of loads."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import polars as pl

from seamline.lake import Part, Table
from seamline.lake.history import PROVENANCE
from seamline.lake.ledger import Ledger, ranks_of
from seamline.lake.spill import Spill

_PLACE = "_place"
_BUCKET_ROWS = 250_000
_ROW_BITS = 40


class Order(NamedTuple):
    parts: list[Part]
    places: pl.Series | None
    """Where each row of those parts belongs, from 0; None if they are in order, as a derived table's always are."""


def order_of(table: Table) -> Order:
    if not table.parts or not set(PROVENANCE.names) <= set(table.schema.names):
        return Order(table.parts, None)
    number = pl.col("_delivery").replace_strict(ranks_of(Ledger.of(table).live), return_dtype=pl.Int64)
    position = number * (1 << _ROW_BITS) + pl.col("_row")
    in_part = {part: table.scan([part]).select(position).collect().to_series() for part in table.parts}
    parts = sorted(table.parts, key=lambda part: in_part[part].head(1).to_list())
    positions = pl.concat([in_part[part] for part in parts])
    return Order(parts, None if positions.is_sorted() else positions.rank("ordinal") - 1)


def in_order(frames: Iterable[pl.DataFrame], places: pl.Series) -> Iterator[pl.DataFrame]:
    """Sorted a bucket at a time, which bounds memory."""
    with closing(Spill[int]()) as spill:
        for frame in frames:
            spill.sort_into([frame.with_columns(places.head(len(frame)).alias(_PLACE))], pl.col(_PLACE) // _BUCKET_ROWS)
            places = places.slice(len(frame))
        for bucket in sorted(spill.groups):
            yield pl.concat(spill.frames(bucket)).sort(_PLACE).drop(_PLACE)
