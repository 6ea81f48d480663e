"""The cells that Stitch ignored as junk, so that the customer 360 can ignore them too."""

import polars as pl

from seamline.lake.table import Table

BLOCKED_CELLS_FILE = "blocked_cells.parquet"
BLOCKED_CELLS_SCHEMA = pl.Schema({"source_table": pl.String, "record_key": pl.String, "column": pl.String})


def blocked_cells(identities: Table) -> pl.DataFrame:
    """A row for each junk value in the records of this version of `identities`."""
    try:
        return pl.read_parquet(identities.store.read_bytes(f"{identities.state_folder}/{BLOCKED_CELLS_FILE}"))
    except FileNotFoundError:
        return BLOCKED_CELLS_SCHEMA.to_frame()
