"""History: every typed row that a feed was ever sent, losers and delete markers included, and its rejects."""

from dataclasses import dataclass

import pyarrow as pa

from seamline.lake.ledger import Parsed
from seamline.lake.parts import Part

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
