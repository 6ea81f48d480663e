"""How large a Parquet file's rows are once decoded. A few bytes can stand for a long text in every row."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seamline import limits

_BATCH_ROWS = 65_536
_BATCH_BYTES = 64 << 20
"""If every text were as long as its column's longest. Real batches are far smaller."""
_SURELY_TOO_LONG = 256 << 20
_VALUE_BYTES = 8
_PROBE_ROWS = 256
_PROBES_AT_ONCE = 2
_NOT_WORTH_A_PROBE = 256


def rows_at_once(file: IO[bytes], metadata: pq.FileMetaData, expansion: limits.Expansion, places: range) -> int:
    """A number of rows that is safe to decode together. Refuses a file whose footer shows it to be past a limit."""
    groups = [metadata.row_group(place) for place in places]
    leaves = range(metadata.num_columns)
    texts = [leaf for leaf in leaves if metadata.schema.column(leaf).physical_type == "BYTE_ARRAY"]
    open_probe = partial(
        pq.ParquetFile,
        pa.PythonFile(file, mode="r"),  # Threads can share this to read, but opening a probe moves its position.
        metadata=metadata,
        read_dictionary=texts,
        pre_buffer=False,
        buffer_size=1 << 16,
        arrow_extensions_enabled=False,
    )
    probes = [open_probe() for _ in range(_PROBES_AT_ONCE)]
    for place in places:
        # Asked directly about a damaged column, pyarrow aborts the process. Asked for no rows of it, it raises.
        next(probes[0].reader.iter_batches(0, [place], use_threads=False), None)
    chunks = (group.column(leaf) for group in groups for leaf in leaves)
    expansion.check(sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks))
    expansion.check(metadata.num_rows * _VALUE_BYTES)

    def row_bytes(own: pq.ParquetFile, place: int) -> int:
        group = metadata.row_group(place)
        rows = max(group.num_rows, 1)
        if sum(group.column(leaf).total_uncompressed_size for leaf in leaves) > 2 * limits.ROW_BYTES * rows:
            raise limits.row_too_long()
        return int(sum(_most_bytes(own, place, group.column(leaf), leaf) for leaf in leaves) // rows)

    def widest_in(share: int) -> int:
        return max([1, *(row_bytes(probes[share], place) for place in places[share::_PROBES_AT_ONCE])])

    with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
        widest = max(pool.map(widest_in, range(_PROBES_AT_ONCE)))
    if widest > _SURELY_TOO_LONG:
        raise limits.row_too_long()
    return min(max(_BATCH_BYTES // widest, 1), _BATCH_ROWS)


def _most_bytes(probe: pq.ParquetFile, group: int, chunk: Any, leaf: int) -> int:
    longest = max(probe.schema.column(leaf).length, 0)
    if chunk.physical_type == "BYTE_ARRAY" and any("DICTIONARY" in encoding for encoding in chunk.encodings):
        longest = chunk.total_uncompressed_size
        if longest > _NOT_WORTH_A_PROBE:
            longest = _longest_in_dictionary(probe, group, leaf)
    return int(chunk.total_uncompressed_size + chunk.num_values * (_VALUE_BYTES + longest))


def _longest_in_dictionary(probe: pq.ParquetFile, group: int, leaf: int) -> int:
    """The first batch that has a value comes with the whole dictionary."""
    for batch in probe.reader.iter_batches(_PROBE_ROWS, [group], column_indices=[leaf], use_threads=False):
        values = batch.column(0)
        while values.type.num_fields:
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        if not pa.types.is_dictionary(values.type):
            break
        if len(values.dictionary):
            return int(pc.max(pc.binary_length(values.dictionary)).as_py())
    return 0


def depth_of(kind: pa.DataType) -> int:
    if pa.types.is_map(kind):
        return depth_of(kind.field(0).type)
    return max((1 + depth_of(kind.field(place).type) for place in range(kind.num_fields)), default=0)


def checked_size(batch: pa.RecordBatch) -> int:
    """The bytes of the rows. Refuses a row that is too long."""
    if (size := batch.get_total_buffer_size()) > limits.ROW_BYTES:
        _check_rows(batch.cast(pa.schema(map(_unshared, batch.schema))))
    return int(size)


def _unshared(field: pa.Field) -> pa.Field:
    """A slice of a dictionary or of views is measured with all that its neighbours use."""
    kind = field.type
    if pa.types.is_dictionary(kind):
        return field.with_type(kind.value_type)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return field.with_type(pa.large_binary())
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_unshared, kind)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(_unshared(kind.value_field)))
    return field


def _check_rows(batch: pa.RecordBatch) -> None:
    if batch.nbytes > limits.ROW_BYTES:
        if batch.num_rows == 1:
            raise limits.row_too_long()
        half = batch.num_rows // 2
        _check_rows(batch.slice(0, half))
        _check_rows(batch.slice(half))
