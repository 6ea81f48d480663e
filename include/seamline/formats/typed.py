"""What the formats with a schema of their own share."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from seamline.formats.headers import column_names, header_key
from seamline.formats.rows import Member, Rows


def typed_rows(
    member: Member, batches: Iterable[pa.RecordBatch], schema: pa.Schema, skipped: int = 0
) -> Iterator[Rows]:
    count = skipped
    for batch in batches:
        if batch.num_rows:
            yield member.rows(open_structs(batch, member.wanted), np.arange(count, count + batch.num_rows) + 1)
            count += batch.num_rows
    if count == skipped:
        yield member.rows(open_structs(pa.RecordBatch.from_pylist([], schema), member.wanted), [])


def open_structs(batch: pa.RecordBatch, wanted: Sequence[str]) -> pa.RecordBatch:
    """Turn a struct into columns like `address.city`, if the feed asks for its fields and not for it."""
    keys = set(map(header_key, wanted))

    def columns(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
        key = header_key(name)
        if pa.types.is_struct(column.type) and key not in keys and any(each.startswith(key) for each in keys):
            for field, child in zip(column.type, column.flatten(), strict=True):
                yield from columns(f"{name}.{field.name}", child)
        else:
            yield name, column

    flat = [each for pair in zip(batch.schema.names, batch.columns, strict=True) for each in columns(*pair)]
    if not flat:
        return batch
    return pa.RecordBatch.from_arrays([column for _, column in flat], column_names([name for name, _ in flat], wanted))
