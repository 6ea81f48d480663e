"""The cells that Stitch ignored as junk, so that the customer 360 can ignore them too."""

import polars as pl
import pyarrow.parquet as pq

from seamline.lake.parts import Part
from seamline.lake.table import Table

BLOCKED_CELLS_FOLDER = "blocked_cells"
BLOCKED_CELLS_SCHEMA = pl.Schema({"source_table": pl.String, "record_key": pl.String, "column": pl.String})


def blocked_parts(identities: Table) -> list[Part]:
    """The files of `blocked_cells`."""
    store, parts = identities.store, []
    for entry in store.list(f"{identities.state_folder}/{BLOCKED_CELLS_FOLDER}"):
        if entry.path.endswith(".parquet"):
            with store.open(entry.path) as file:
                parts.append(Part(entry.path, pq.read_metadata(file).num_rows))
    return sorted(parts)


def blocked_cells(identities: Table, *wanted: pl.Expr) -> pl.DataFrame:
    """A row for each junk value in the records of this version of `identities`, or only the wanted rows."""
    frames = (pl.read_parquet(identities.store.read_bytes(part.path)) for part in blocked_parts(identities))
    return pl.concat([BLOCKED_CELLS_SCHEMA.to_frame(), *(cells.filter(True, *wanted) for cells in frames)])
