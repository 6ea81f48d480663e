"""One row for each person."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl

from seamline.config.project import Project
from seamline.consent.opt_outs import consent
from seamline.engine import Engine, Rows
from seamline.errors import DataError
from seamline.lake.parts import BATCH_ROWS
from seamline.profiles import schema
from seamline.profiles.best import Records, as_number, dated
from seamline.profiles.orders import order_history
from seamline.sql.snapshot import Snapshot
from seamline.tagged_rows import PERSON, TaggedReader, TaggedSchema

_FIRST_RECORD = ("_first_table", "_first_key")


class Customer360:
    """Its rows are in the order of people's first records, which unlike their ids is the same in every lake."""

    def __init__(self, snapshot: Snapshot, engine: Engine, warn: Callable[[str], None]) -> None:
        self._project = snapshot.lineage.project
        for name in ("identities", *schema.sources(self._project)):
            if not snapshot[name].exists:
                raise DataError(f"the table `{name}` has not been made yet", "Run the steps before this one first.")
        self._sources = TaggedReader(snapshot, engine)
        facts = [consent(self._sources, channel, warn).opted_out for channel in schema.channels(self._project)]
        facts += [order_history(self._sources, warn)] if schema.order_tables(self._project) else []
        self._facts = [rows.filter(pl.col(PERSON).is_not_null()) for rows in facts]

    def rows(self) -> Rows:
        return self._built(self._sources, self._facts).select(schema.columns(self._project))

    def _built(self, sources: TaggedReader, facts: Sequence[Rows]) -> Rows:
        members = sources.members.select(
            pl.col("person_id").alias(PERSON), _first_table="source_table", _first_key="record_key"
        )
        inputs = [members, *(sources.rows(source).select(dated(source)) for source in sources.stitched)]
        inputs = [*(rows.filter(pl.col(PERSON).is_not_null()) for rows in inputs), *facts]
        kernel = partial(_people, self._project, sources.stitched)
        by_person = [(rows, pl.col(PERSON)) for rows in inputs]
        return sources.engine.group(by_person, kernel, sort_by=_FIRST_RECORD, sorts_share=True)


def _people(
    project: Project, stitched: list[TaggedSchema], members: pl.DataFrame, *inputs: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    people, numbers = _first_records(members)
    given = iter(inputs)
    records = Records(stitched, [next(given) for _ in stitched], numbers, project.customer_360, project.country)
    for channel in schema.channels(project):
        people = people.with_columns(
            pl.col("person_id").is_in(next(given)[PERSON].implode()).alias(f"{channel}_opted_out")
        )
    if schema.order_tables(project):
        people = _with_orders(people, next(given))
    with ThreadPoolExecutor(2) as threads:
        choices = list(threads.map(records.best, schema.groups(project)))
    for start in range(0, len(people) or 1, BATCH_ROWS):
        some = slice(start, start + BATCH_ROWS)
        yield pl.concat([people[some], *(choice.of(some) for choice in choices)], how="horizontal")


def _first_records(members: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """In order, and their people's ids as numbers. A lazy sort of text is thrice as fast as an eager one."""
    order = members.lazy().with_row_index().sort(_FIRST_RECORD).select("index").collect().to_series()
    numbers = as_number(members[PERSON]).rechunk()[order]
    is_first = numbers.is_first_distinct()
    return members.rechunk()[order.filter(is_first)].rename({PERSON: "person_id"}), numbers.filter(is_first)


def _with_orders(people: pl.DataFrame, history: pl.DataFrame) -> pl.DataFrame:
    found = people.select("person_id").join(
        history, left_on="person_id", right_on=PERSON, how="left", maintain_order="left"
    )
    has_none = pl.col("order_count").is_null()
    totals = (name for name in ("order_count", "lifetime_value") if name in found.columns)
    found = found.with_columns(pl.when(has_none).then(0).otherwise(name).alias(name) for name in totals)
    return people.hstack(found.drop("person_id"))
