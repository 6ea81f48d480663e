"""Takes over the ids of the system that a team is moving from."""

from pathlib import Path

import polars as pl
import pyarrow as pa

from seamline.errors import DataError
from seamline.lake.record_key import as_text
from seamline.stitch.files import whole_batches

_RECORD = ("source_table", "record_key")


def read_seed(path: Path, table: str, key: str, person: str, *, table_is_column: bool) -> pl.DataFrame:
    """The other system's export, shaped like `identities`. Rows with no id are left out."""

    def convert(batch: pa.RecordBatch) -> pl.DataFrame:
        return pl.DataFrame(batch).select(
            source_table=as_text(table, batch.schema) if table_is_column else pl.lit(table),
            record_key=as_text(key, batch.schema),
            person_id=as_text(person, batch.schema).str.strip_chars().replace("", None),
        )

    required = [key, person, table] if table_is_column else [key, person]
    seed = pl.concat(map(convert, whole_batches(path, required))).drop_nulls().unique()
    if conflicts := len(seed) - seed.n_unique(_RECORD):
        raise DataError(f"{conflicts:,} rows give a record a second id", "Keep one row for each record.")
    return seed


def differences(seed: pl.DataFrame, identities: pl.DataFrame) -> pl.DataFrame:
    """Where Seamline has `merged` several of the old ids, `split` one, or done `both`, with the records of each."""
    both = seed.rename({"person_id": "old_id"}).join(identities, on=_RECORD)
    shared = both.group_by("old_id", "person_id").len("records")
    merged, split = pl.col("person_id").is_duplicated(), pl.col("old_id").is_duplicated()
    difference = pl.when(merged & split).then(pl.lit("both")).when(merged).then(pl.lit("merged"))
    differing = shared.select(difference.otherwise(pl.lit("split")).alias("difference"), pl.all())
    return differing.filter(merged | split).sort("difference", "person_id", "old_id")
