"""One row for each person."""

from collections.abc import Callable, Iterator
from itertools import chain

import polars as pl
import pyarrow as pa

from seamline.errors import DataError
from seamline.profiles.best import NUMBER, Records
from seamline.profiles.consent import opted_out
from seamline.profiles.orders import order_history
from seamline.profiles.records import PERSON, Sources, pieces
from seamline.sql import layout
from seamline.sql.session import Result
from seamline.sql.snapshot import Snapshot


def customer_360(snapshot: Snapshot, warn: Callable[[str], None]) -> Result:
    for name in ("identities", *layout.sources(snapshot.lineage.project)):
        if not snapshot[name].exists:
            raise DataError(f"the table `{name}` has not been made yet", "Run the steps before this one first.")
    rows = _rows(Sources(snapshot), warn)
    first = next(rows)
    return Result(first.schema, chain([first], rows))


def _rows(sources: Sources, warn: Callable[[str], None]) -> Iterator[pa.Table]:
    project = sources.project
    refusing = {channel: opted_out(sources, channel, warn) for channel in layout.channels(project)}
    history = order_history(sources, warn) if layout.order_tables(project) else None
    for piece in pieces("person_id", sources.identities.rows):
        members = sources.identities.scan().filter(piece).collect()
        people = _best_values(sources, members).with_columns(
            pl.col("person_id").is_in(ids.implode()).alias(f"{channel}_opted_out") for channel, ids in refusing.items()
        )
        if history is not None:
            people = _with_orders(people, history)
        yield people.select(layout.columns(project)).to_arrow()


def _best_values(sources: Sources, members: pl.DataFrame) -> pl.DataFrame:
    people = members.select(pl.col("person_id").unique(maintain_order=True))
    numbered = members.join(people.with_row_index(NUMBER), on="person_id").drop("person_id")
    records = Records(sources.stitched, numbered, sources.project.customer_360)
    for group in layout.groups(sources.project):
        people = people.hstack(records.best(group, len(people)))
    return people


def _with_orders(people: pl.DataFrame, history: pl.DataFrame) -> pl.DataFrame:
    found = people.select("person_id").join(
        history, left_on="person_id", right_on=PERSON, how="left", maintain_order="left"
    )
    has_none = pl.col("order_count").is_null()
    totals = (name for name in ("order_count", "lifetime_value") if name in found.columns)
    found = found.with_columns(pl.when(has_none).then(0).otherwise(name).alias(name) for name in totals)
    return people.hstack(found.drop("person_id"))
