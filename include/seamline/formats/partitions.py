"""Spark and Hive take a partition's column out of its Parquet files, and write it in a folder's name: `region=west`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa

from seamline.formats.headers import header_key
from seamline.formats.rows import Rows

_NULLS = ("", "__HIVE_DEFAULT_PARTITION__")


def partitions_in(path: str, wanted: Sequence[str]) -> dict[str, str | None]:
    """The values that a file's folders give to wanted columns."""
    keys = set(map(header_key, wanted))
    folders = (folder.split("=", 1) for folder in path.rstrip("/").split("/")[:-1] if "=" in folder)
    values = {unquote(name): None if value in _NULLS else unquote(value) for name, value in folders}
    return {name: value for name, value in values.items() if header_key(name) in keys}


def with_partitions(rows: Rows, partitions: Mapping[str, str | None]) -> Rows:
    for name, value in partitions.items():
        if header_key(name) not in map(header_key, rows.batch.schema.names):
            column = pa.repeat(pa.scalar(value, pa.string()), rows.batch.num_rows)
            rows = replace(rows, batch=rows.batch.append_column(name, column))
    return rows
