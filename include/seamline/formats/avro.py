"""Avro container files."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import fastavro
import pyarrow as pa

from seamline.errors import DataError
from seamline.formats.records import record_rows, typed_array
from seamline.formats.rows import Member, Rows
from seamline.formats.source import damage_to


def read(member: Member) -> Iterator[Rows]:
    with damage_to("Avro"):
        records: Any = fastavro.reader(io.BufferedReader(member.source, 1 << 16))
        schema = records.writer_schema
        if not isinstance(schema, dict) or "fields" not in schema:
            raise DataError("the Avro file holds single values, not records", "Ask the sender for a record schema.")
        fields = {field["name"]: field["type"] for field in schema["fields"]}
        floats = [name for name, kind in fields.items() if kind in ("float", ["null", "float"], ["float", "null"])]
        for rows in record_rows(member, enumerate(records, 1), typed_array, list(fields)):
            yield replace(rows, batch=_narrow(rows.batch, floats))


def _narrow(batch: pa.RecordBatch, floats: list[str]) -> pa.RecordBatch:
    """Python widens a 32-bit 0.1 to 0.10000000149, which is not what the sender meant."""
    return batch.cast(
        pa.schema(field.with_type(pa.float32()) if field.name in floats else field for field in batch.schema)
    )
