"""Puts a feed's rows in the order of their days, files and lines. How they are stored depends on the order of loads."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from seamline.engine import Engine
from seamline.engine.base import OpenLake, scan
from seamline.lake import Part, Table
from seamline.lake.history import PROVENANCE
from seamline.lake.ledger import Ledger, ranks_of

PLACED_BY = pl.DataFrame(schema={"_delivery": pl.Int64, "_row": pl.Int64})
_ROW_BITS = 40


class Order(NamedTuple):
    parts: list[Part]
    place: pl.Expr | None
    """What to sort those parts' rows by; None if they are in order, as a derived table's always are."""


class _Span(NamedTuple):
    first: int
    last: int
    is_sorted: bool


def order_of(engine: Engine, table: Table) -> Order:
    parts = [part for part in table.parts if part.rows]
    if not parts or not set(PROVENANCE.names) <= set(table.schema.names) or not Ledger.is_kept_by(table):
        return Order(parts, None)
    number = pl.col("_delivery").replace_strict(ranks_of(Ledger.of(table).live), return_dtype=pl.Int64)
    place = number * (1 << _ROW_BITS) + pl.col("_row")
    spans = sorted(zip(engine.gather(parts, partial(_span, engine.lake, place)), parts, strict=True))
    are_apart = all(one.last < next_one.first for (one, _), (next_one, _) in pairwise(spans))
    is_sorted = are_apart and all(span.is_sorted for span, _ in spans)
    return Order([part for _, part in spans], None if is_sorted else place)


def _span(lake: OpenLake, place: pl.Expr, part: Part) -> _Span:
    places = pl.concat(scan(lake, [part], PLACED_BY)).select(place).to_series()
    return _Span(places[0], places[-1], places.is_sorted())
