"""Finds the person that each row of a tagged table belongs to."""

import polars as pl
import pyarrow as pa

from seamline.config.project import TaggedTable
from seamline.config.tags import split_tag
from seamline.engine import Rows
from seamline.identifiers.key import could_be_one_key, folded
from seamline.lake import Table
from seamline.lake.record_key import as_text, record_key
from seamline.sql.query import PERSON_ID


def foreign_keys(tagged: TaggedTable, schema: pa.Schema) -> list[tuple[str, pl.Expr]]:
    """Each foreign key's namespace, and its value in lower case. Keys that differ only in case are equal here."""
    return [(namespace, folded(as_text(column, schema))) for namespace, column in _key_columns(tagged)]


def with_person(rows: Rows, table: Table, tagged: TaggedTable, people: Table, name: str = PERSON_ID) -> Rows:
    """A table's rows with one more column. `people` is `identities` for a stitched table, else `person_keys`."""
    rows = rows.with_columns(pl.lit(None, pl.String).alias(name))
    if not people.exists:
        return rows
    known = rows.engine.read(people)
    found = (pl.exclude(name, "_key", "_spelling", "_found"), pl.coalesce(name, "_found"))
    if tagged.is_stitched:
        own = known.filter(pl.col("source_table") == tagged.name).of_size(table.rows)
        keyed = rows.with_columns(_key=record_key(tagged.key, table.schema))
        return keyed.join(own.select(_key="record_key", _found=PERSON_ID), "_key", "left").select(*found)
    if "spelling" not in people.schema.names:  # Version 0.1.0 ignored case.
        known = known.with_columns(spelling=pl.lit(None, pl.String))
    for namespace, column in _key_columns(tagged):
        owners = known.filter(pl.col("namespace") == namespace).select(
            _key=pl.col("value").str.to_lowercase(),
            _owners_spelling="spelling",
            _is_exact=pl.col("value").eq_missing(pl.col("spelling")),
            _found=PERSON_ID,
        )
        spelling = as_text(column, table.schema).str.strip_chars()
        keyed = rows.with_columns(_spelling=spelling).with_columns(_key=pl.col("_spelling").str.to_lowercase())
        rows = keyed.beside(owners, pl.col("_key"), _with_owners).select(*found)
    return rows


def _key_columns(tagged: TaggedTable) -> list[tuple[str, str]]:
    """The namespace and the column of each foreign key."""
    tags = ((column, split_tag(tag)) for column, own in tagged.tags.items() for tag in own)
    return [(tag.label, column) for column, tag in tags if tag.base == "fk"]


def _with_owners(rows: pl.DataFrame, owners: pl.DataFrame) -> list[pl.DataFrame]:
    """The rows, each with the person that has its key as `_found`."""
    rows = rows.rechunk().join(owners.filter(~pl.col("_is_exact")).drop("_is_exact"), on="_key", how="left")
    if owners["_owners_spelling"].count():
        exact = owners.filter("_is_exact").select(_spelling="_owners_spelling", _exact="_found")
        fits = could_be_one_key(pl.col("_spelling"), pl.col("_owners_spelling")).fill_null(True)
        rows = rows.join(exact, on="_spelling", how="left")
        rows = rows.with_columns(_found=pl.coalesce("_exact", pl.when(fits).then("_found"))).drop("_exact")
    return [rows.drop("_owners_spelling")]
