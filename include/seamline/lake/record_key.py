"""The text by which `identities` names a record of a stitched table."""

import json
from collections.abc import Sequence

import polars as pl
import pyarrow as pa

_JSON_ESCAPES = {char: json.dumps(char)[1:-1] for char in ('"', "\\", *map(chr, range(32)))}


def record_key(columns: Sequence[str], schema: pa.Schema) -> pl.Expr:
    """One column's value as text, or several columns' as a JSON array of strings. Null if any is null."""
    parts = [as_text(column, schema) for column in columns]
    if len(parts) == 1:
        return parts[0].alias("record_key")
    escaped = pl.concat_str((part.str.replace_many(_JSON_ESCAPES) for part in parts), separator='","')
    return pl.concat_str(pl.lit('["'), escaped, pl.lit('"]')).alias("record_key")


def as_text(column: str, schema: pa.Schema) -> pl.Expr:
    """A column as text; a datetime is written as Spark SQL casts it in UTC."""
    if pa.types.is_timestamp(schema.field(column).type):
        return pl.col(column).dt.to_string("%Y-%m-%d %H:%M:%S%.6f").str.replace(r"\.?0*$", "")
    return pl.col(column).cast(pl.String)
