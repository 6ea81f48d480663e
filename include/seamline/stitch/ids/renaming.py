"""Gives Stitch's results a table's new name, so that its records keep their ids."""

import polars as pl

from seamline.context import Context
from seamline.lake.blocklist import BLOCKED_CELLS_FOLDER, blocked_parts
from seamline.stitch.state import IDENTITIES, Written, catch_up, drafting, publish, read_quality


def rename_table(context: Context, old: str, new: str) -> None:
    """Publish `identities` with `new` in place of `old`. The next stitch then redoes every record."""
    lake = context.lake
    identities = lake.table(IDENTITIES)
    if not identities.exists:
        return
    catch_up(lake, identities)
    if identities.scan().filter(source_table=old).head(1).collect(engine="streaming").is_empty():
        return
    renamed, store = pl.col("source_table").replace(old, new), lake.store
    with drafting(identities) as change:
        empty = pl.DataFrame(change.schema.empty_table())
        batches = (pl.concat([empty, pl.DataFrame(batch)], how="diagonal_relaxed") for batch in identities.batches())
        change.write(rows.with_columns(renamed).to_arrow() for rows in batches)
        for number, part in enumerate(blocked_parts(identities)):
            with store.create(f"{change.state_folder}/{BLOCKED_CELLS_FOLDER}/{number:05}.parquet") as file:
                pl.read_parquet(store.read_bytes(part.path)).with_columns(renamed).write_parquet(file)
    state = identities.state | {"inputs": identities.state["inputs"] | {"tables": ""}}
    publish(lake, change, Written({IDENTITIES: []}, [], {}, read_quality(identities)), state)
