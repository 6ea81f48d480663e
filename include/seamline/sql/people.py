"""Finds the person that each row of a tagged table belongs to."""

import polars as pl
import pyarrow as pa

from seamline.config.project import TaggedTable
from seamline.config.tags import split_tag
from seamline.engine import Rows
from seamline.lake import Table
from seamline.lake.record_key import as_text, record_key
from seamline.sql.query import PERSON_ID


def foreign_keys(tagged: TaggedTable, schema: pa.Schema) -> list[tuple[str, pl.Expr]]:
    """Each foreign key's namespace, and its value as `person_keys` holds it."""
    return [
        (parts.label, as_text(column, schema).str.strip_chars().str.to_lowercase())
        for column, tags in tagged.tags.items()
        for parts in map(split_tag, tags)
        if parts.base == "fk"
    ]


def with_person(rows: Rows, table: Table, tagged: TaggedTable, people: Table, name: str = PERSON_ID) -> Rows:
    """A table's rows with one more column. `people` is `identities` for a stitched table, else `person_keys`."""
    rows = rows.with_columns(pl.lit(None, pl.String).alias(name))
    if not people.exists:
        return rows
    known = rows.engine.read(people)
    if tagged.is_stitched:
        own = known.filter(pl.col("source_table") == tagged.name).of_size(table.rows)
        lookups = [(record_key(tagged.key, table.schema), own.select(_value="record_key", _found=PERSON_ID))]
    else:
        lookups = [
            (value, known.filter(pl.col("namespace") == namespace).select(_value="value", _found=PERSON_ID))
            for namespace, value in foreign_keys(tagged, table.schema)
        ]
    for value, found in lookups:
        joined = rows.with_columns(_value=value).join(found, "_value", "left")
        rows = joined.select(pl.exclude(name, "_value", "_found"), pl.coalesce(name, "_found"))
    return rows
