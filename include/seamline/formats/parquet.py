"""Parquet, a row group at a time."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seamline import limits
from seamline.errors import DataError
from seamline.formats.parquet_sizes import checked_size, depth_of, rows_at_once
from seamline.formats.rows import Member, Rows
from seamline.formats.source import damage_to
from seamline.formats.typed import typed_rows

_BATCH_ROWS = 65_536
_YEARS_1_TO_9999 = range(-62_135_596_800, 253_402_300_800)
"""In seconds since 1970."""


def read(member: Member) -> Iterator[Rows]:
    with member.source.as_file() as file, damage_to("Parquet"):
        parquet = _open(file)
        limits.check_width(len(parquet.schema_arrow))
        if depth_of(pa.struct(parquet.schema_arrow)) > limits.NESTING:
            raise limits.too_deep()
        member.expansion.allow_strong_compression()
        every = range(parquet.num_row_groups)
        groups = member.row_groups or every
        # Whoever reads the start of the file holds all of it to the limits.
        batch_rows = rows_at_once(file, parquet.metadata, member.expansion, groups if groups.start else every)
        _check_int96(file, groups)
        batches = _within_limits(parquet.iter_batches(batch_rows, groups, use_threads=False), member.expansion)
        skipped = sum(parquet.metadata.row_group(place).num_rows for place in range(groups.start))
        yield from typed_rows(member, batches, parquet.schema_arrow, skipped)


def count_row_groups(file: IO[bytes]) -> int:
    with damage_to("Parquet"):
        return int(_open(file).num_row_groups)


def _open(file: IO[bytes]) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(
            file,
            # In the default nanoseconds, a year past 2262 wraps round to another.
            coerce_int96_timestamp_unit="us",
            pre_buffer=False,
            buffer_size=1 << 20,
        )
    except (OSError, pa.ArrowException) as error:
        raise (limits.too_deep() if "nested" in str(error) or "depth" in str(error) else error) from None


def _within_limits(batches: Iterator[pa.RecordBatch], expansion: limits.Expansion) -> Iterator[pa.RecordBatch]:
    unpacked = 0
    for batch in batches:
        unpacked += checked_size(batch)
        expansion.check(unpacked)
        yield batch


def _check_int96(file: IO[bytes], groups: range) -> None:
    """Even microseconds can wrap round. Seconds cannot."""
    parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="s", pre_buffer=False)
    columns = map(parquet.schema.column, range(len(parquet.schema)))
    names = [column.path for column in columns if column.physical_type == "INT96" and not column.max_repetition_level]
    for batch in parquet.iter_batches(_BATCH_ROWS, groups, columns=names, use_threads=False) if names else ():
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if pa.types.is_timestamp(column.type):
                extremes = pc.min_max(column.cast(pa.int64())).as_py().values()
                if any(seconds is not None and seconds not in _YEARS_1_TO_9999 for seconds in extremes):
                    raise DataError(
                        f"`{name}` has a timestamp outside the years 1 to 9999", "Ask the sender to fix it."
                    )
