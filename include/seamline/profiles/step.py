"""The refresh step: the customer 360, and then the SQL tables that come after Stitch."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice

import polars as pl

from seamline.config.column_families import customer_360_columns, customer_360_inputs, families
from seamline.context import Context, Outcome
from seamline.engine import Engine, Rows
from seamline.lake.parts import BATCH_ROWS
from seamline.profiles.families import Family, Values, Warn
from seamline.sql.lineage import Lineage
from seamline.sql.snapshot import Snapshot
from seamline.sql.tables.builder import ComputedTable, build_tables
from seamline.tagged_rows import PERSON, TaggedReader, as_number

_FIRST_RECORD = ("_first_table", "_first_key")


def refresh(context: Context) -> Outcome:
    """Build the consent tables and `customer_360`, then the tables of sql/database/ and sql/segments/."""
    project, lineage = context.project, Lineage(context.project)
    for hold in context.lake.holds.waiting():
        # Deleting a held table's SQL file, or a held export, is one way to settle it.
        if hold.name not in project.exports if hold.is_export else hold.table.lower() not in lineage.names:
            context.lake.holds.clear(hold.table)
    computed, read = {}, cache(TaggedReader)  # The tables that are computed here share one reader.
    if project.consent_tables:
        from seamline.consent.tables import consent_tables

        computed = consent_tables(context, read)
    if lineage.stitched:
        settings = project.customer_360.model_dump(), project.country
        computed["customer_360"] = ComputedTable(settings, partial(_customer_360, read))
    return build_tables(context, lineage, [name for name in lineage.files if lineage.runs_after_stitch(name)], computed)


def _customer_360(read: Callable[..., TaggedReader], snapshot: Snapshot, engine: Engine, warn: Warn) -> Rows:
    """A row for each person, in the order of their first records, which unlike their ids is the same in every lake."""
    project = snapshot.lineage.project
    snapshot.require(("identities", *customer_360_inputs(project)))
    reader, person = read(snapshot, engine), pl.col(PERSON)
    members = reader.members.select(
        pl.col("person_id").alias(PERSON), _first_table="source_table", _first_key="record_key"
    )
    inputs, kernels = [members], []
    for family in families(project):
        assert isinstance(family, Family)
        recipe = family.build(reader, warn)
        inputs += recipe.inputs
        kernels.append((recipe.kernel, len(recipe.inputs)))
    by_person = [(rows.filter(person.is_not_null()), person) for rows in inputs]
    people = engine.group(by_person, partial(_people, kernels), sort_by=_FIRST_RECORD, kernel_sorts=True)
    return people.select(customer_360_columns(project))


def _people(
    kernels: Sequence[tuple[Callable[..., Values], int]], members: pl.DataFrame, *inputs: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """Some people's rows. `kernels` has each family's kernel, and how many of the inputs are its own."""
    people, frames = _first_records(members), iter(inputs)
    values = [kernel(people["person_id"], *islice(frames, count)) for kernel, count in kernels]
    for start in range(0, len(people) or 1, BATCH_ROWS):
        batch = slice(start, start + BATCH_ROWS)
        yield pl.concat([people[batch], *(each[batch] for each in values)], how="horizontal")


def _first_records(members: pl.DataFrame) -> pl.DataFrame:
    """Each person's first record, in order."""
    # polars sorts text three times as fast lazily as eagerly.
    order = members.lazy().with_row_index().sort(_FIRST_RECORD).select("index").collect().to_series()
    is_first = as_number(members[PERSON]).rechunk()[order].is_first_distinct()
    return members.rechunk()[order.filter(is_first)].rename({PERSON: "person_id"})
