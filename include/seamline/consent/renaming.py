"""Gives the stored statements a source's new name, so that what each record says next follows on from them."""

import polars as pl

from seamline.config.consent import STATEMENTS
from seamline.consent.history import State
from seamline.lake import Lake


def rename_source(lake: Lake, old: str, new: str) -> None:
    """Publish the statements with `new` in place of `old`. Calling it again does no harm."""
    table = lake.table(STATEMENTS)
    if not table.exists:
        return
    state = State.of(table)
    if old in state.sources:
        state.sources[new] = state.sources.pop(old)
    state.superseded = {
        new + name.removeprefix(old) if name.startswith(f"{old}.") else name: delivery
        for name, delivery in state.superseded.items()
    }
    covered = pl.col("_covered").list.eval(pl.element().str.replace(f"^record:{old}:", f"record:{new}:"))
    renamed = pl.col("source", "_series").replace(old, new), covered
    change = table.change(table.schema)
    change.write(pl.DataFrame(batch).with_columns(*renamed).to_arrow() for batch in table.batches())
    change.commit(table.state | state.as_json())
