"""What the consent tables say of a few people, for `seamline person` and the person page."""

from collections.abc import Collection

import polars as pl

from seamline.config.consent import ANSWER_COLUMNS, STATEMENT_COLUMNS, STATEMENTS
from seamline.context import Context


def answers_of(context: Context, people: Collection[str]) -> pl.DataFrame:
    """Their rows of `consent`; none if the project has no such table yet."""
    name = context.project.answers_table
    return _rows(context, name, ANSWER_COLUMNS, pl.col("person_id").is_in(list(people)))


def statements_of(context: Context, people: Collection[str]) -> pl.DataFrame:
    """What they have said, the oldest first. A false that follows no opt-out says nothing, and is left out."""
    is_theirs = pl.col("person_ids").list.eval(pl.element().is_in(list(people))).list.any()
    rows = _rows(context, STATEMENTS, STATEMENT_COLUMNS, is_theirs & pl.col("_counts"))
    return rows.drop("person_ids").sort("said_at", "day", maintain_order=True)


def _rows(context: Context, name: str, columns: tuple[str, ...], wanted: pl.Expr) -> pl.DataFrame:
    table = context.lake.table(name)
    if name not in context.project.consent_tables or not table.rows:
        return pl.DataFrame(schema=columns)
    return table.scan().filter(wanted).select(columns).collect()
