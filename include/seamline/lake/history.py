"""History: every typed row that a feed was ever sent, losers and delete markers included, and its rejects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import polars as pl
import pyarrow as pa

from seamline.lake.ledger import Delivery, Ledger, Parsed
from seamline.lake.parts import Part, read_part
from seamline.stores import Store

Kind = Literal["rows", "deletes", "rejects"]

PROVENANCE = pa.schema([("_delivery", pa.int64()), ("_day", pa.date32()), ("_file", pa.string()), ("_row", pa.int64())])
"""Follows a feed's own columns, in history and in its table. `_row` rises through a file, archive members included."""

REJECTS = pa.schema(
    [
        ("_delivery", pa.int64()),
        ("day", pa.date32()),
        ("file", pa.string()),
        ("row", pa.int64()),
        ("column", pa.string()),
        ("reason", pa.string()),
        ("text", pa.string()),
    ]
)


@dataclass
class History:
    """What parsing some arrivals wrote. A part may hold rows of several of them."""

    files: list[Parsed]
    """In the order of the arrivals."""
    rows: list[Part]
    deletes: list[Part]
    """Delete markers, with the same schema as rows."""
    rejects: list[Part]


def parts_of(ledger: Ledger, deliveries: Iterable[Delivery], kind: Kind) -> list[tuple[Part, set[int]]]:
    """The parts that hold these deliveries, each with the ids that are wanted of it: it may hold others too."""
    wanted = defaultdict(set)
    for delivery in deliveries:
        wanted[delivery.load].add(delivery.arrival.id)
    return [(part, ids) for load, ids in sorted(wanted.items()) for part in getattr(ledger.loads[load], kind)]


def rows_of(store: Store, ledger: Ledger, deliveries: Iterable[Delivery], kind: Kind) -> Iterator[pl.DataFrame]:
    for part, ids in parts_of(ledger, deliveries, kind):
        for batch in read_part(store, part):
            yield pl.DataFrame(batch).filter(pl.col("_delivery").is_in(list(ids)))
