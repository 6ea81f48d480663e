"""One row for each person."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from seamline.config.project import Project
from seamline.errors import DataError
from seamline.flow import Engine, Rows
from seamline.profiles.best import Records, as_number, dated
from seamline.profiles.consent import consent
from seamline.profiles.orders import order_history
from seamline.profiles.records import PERSON, Source, Sources
from seamline.sql import layout
from seamline.sql.snapshot import Snapshot

_FIRST_RECORD = ("_first_table", "_first_key")


def customer_360(snapshot: Snapshot, engine: Engine, warn: Callable[[str], None]) -> Rows:
    """In the order of people's first records, which unlike their ids is the same in every lake."""
    project = snapshot.lineage.project
    for name in ("identities", *layout.sources(project)):
        if not snapshot[name].exists:
            raise DataError(f"the table `{name}` has not been made yet", "Run the steps before this one first.")
    sources = Sources(snapshot, engine)
    members = engine.read(sources.identities, ["person_id", "source_table", "record_key"])
    inputs = [members.select(pl.col("person_id").alias(PERSON), _first_table="source_table", _first_key="record_key")]
    inputs += [sources.rows(source).select(dated(source)) for source in sources.stitched]
    inputs += [consent(sources, channel, warn).opted_out for channel in layout.channels(project)]
    inputs += [order_history(sources, warn)] if layout.order_tables(project) else []
    by_person = [(rows.filter(pl.col(PERSON).is_not_null()), pl.col(PERSON)) for rows in inputs]
    people = engine.group(by_person, partial(_people, project, sources.stitched), sort_by=_FIRST_RECORD)
    return people.select(layout.columns(project))


def _people(
    project: Project, stitched: list[Source], members: pl.DataFrame, *inputs: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    people = _first_records(members).rename({PERSON: "person_id"})
    given = iter(inputs)
    records = Records(
        stitched, [next(given) for _ in stitched], people["person_id"], project.customer_360, project.country
    )
    for group in layout.groups(project):
        people = people.hstack(records.best(group, len(people)))
    for channel in layout.channels(project):
        people = people.with_columns(
            pl.col("person_id").is_in(next(given)[PERSON].implode()).alias(f"{channel}_opted_out")
        )
    yield _with_orders(people, next(given)) if layout.order_tables(project) else people


def _first_records(members: pl.DataFrame) -> pl.DataFrame:
    """In order. A lazy sort of text is thrice as fast as an eager one."""
    order = members.lazy().with_row_index().sort(_FIRST_RECORD).select("index").collect().to_series()
    return members[order.filter(as_number(members[PERSON])[order].is_first_distinct())]


def _with_orders(people: pl.DataFrame, history: pl.DataFrame) -> pl.DataFrame:
    found = people.select("person_id").join(
        history, left_on="person_id", right_on=PERSON, how="left", maintain_order="left"
    )
    has_none = pl.col("order_count").is_null()
    totals = (name for name in ("order_count", "lifetime_value") if name in found.columns)
    found = found.with_columns(pl.when(has_none).then(0).otherwise(name).alias(name) for name in totals)
    return people.hstack(found.drop("person_id"))
