"""The Parquet files that tables and history are made of."""

import secrets
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from seamline.errors import IF_A_FILE_IS_LOST, DataError, TransientError, outage
from seamline.lake.checksums import ChecksumWriter, matches_checksum
from seamline.stores import Entry, Store

BATCH_ROWS = 65_536
# An upsert rewrites each part that it touches, and a reader holds one row group.
_PART_BYTES = 192 << 20
_ROW_GROUP_BYTES = 16 << 20
_OFFSET_BYTES = 4
_MOST_HELD_A_BYTE = 5
_SAMPLE_ROWS = 16_384
_COMPRESSED_ROWS = 2048
_OF_A_TABLE = ("tables", "state", "history", "rejects")
RESTORE = "Restore the whole lake from a backup."


class Part(NamedTuple):
    """A Parquet file, by its path in the lake."""

    path: str
    rows: int


def lost(store: Store, path: str) -> TransientError:
    """The error for a missing file. Usually another run or maintenance has just replaced its version."""
    return TransientError("this file of the lake is missing", IF_A_FILE_IS_LOST, file=store.uri(path))


class DamageError(DataError):
    """A piece of the lake is lost, or is not as Seamline left it."""

    table = ""
    """The table that it belongs to, if any."""


def damaged(store: Store, path: str, cause: str = "this file of the lake is damaged") -> DamageError:
    error, (area, *folders) = DamageError(cause, RESTORE, file=store.uri(path)), path.split("/")
    if area in _OF_A_TABLE and folders:
        error.table = folders[0]
        error.remedy = "Run `seamline repair`. If that cannot mend it, restore the whole lake from a backup."
    return error


def check_part(store: Store, part: Part, entry: Entry | None = None, *, thoroughly: bool = False) -> None:
    """Raise unless the part matches its checksum. A process reads each version of a file for this once.

    `thoroughly` reads it again, and decodes a part that has no checksum.
    """
    if not (entry := entry or store.stat(part.path)):
        raise lost(store, part.path)
    checked = _checked_versions(store.uri(part.path))
    if thoroughly or entry.version not in checked:
        with _explained(store, part), store.open(part.path) as file:
            if (matches := matches_checksum(file, entry.size)) is None:
                parquet = pq.ParquetFile(file, pre_buffer=False)  # Damage to the footer can hide the checksum.
                for _ in parquet.iter_batches(BATCH_ROWS) if thoroughly else ():
                    pass
        if matches is False:
            raise damaged(store, part.path)
        checked.add(entry.version)


@lru_cache(maxsize=1 << 14)
def _checked_versions(uri: str) -> set[str]:
    return set()


def check_unless_of_table(store: Store, part: Part) -> None:
    """Check a part that is about to be read. Those of tables are checked as `Table.parts` lists them."""
    if not part.path.startswith("tables/"):
        check_part(store, part)


def fresh_name() -> str:
    """A unique name that sorts after those made before it."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"


def fresh_id() -> int:
    """A unique number that rises with time, and is small enough to be a Delta transaction version."""
    return time.time_ns() // 1_000_000 << 20 | secrets.randbits(20)


def time_of(identifier: int) -> datetime:
    """When `fresh_id` made it."""
    return datetime.fromtimestamp((identifier >> 20) / 1000, UTC)


def read_part(
    store: Store, part: Part, columns: Sequence[str] | None = None, starting_in: Container[int] | None = None
) -> Iterator[pa.RecordBatch]:
    """A part's rows in order, in bounded memory. Columns that it lacks are left out.

    Several readers can share a part: each takes the row groups whose first row is in its `starting_in`.
    """
    with _opened(store, part) as parquet:
        spans = enumerate(_spans(parquet))
        if groups := [group for group, rows in spans if starting_in is None or rows.start in starting_in]:
            yield from parquet.iter_batches(BATCH_ROWS, groups, columns)


def row_groups(store: Store, part: Part) -> list[slice]:
    """The places in a part of each row group's rows."""
    with _opened(store, part) as parquet:
        return _spans(parquet)


@contextmanager
def _opened(store: Store, part: Part) -> Iterator[pq.ParquetFile]:
    check_unless_of_table(store, part)
    with _explained(store, part), store.open(part.path) as file:
        yield pq.ParquetFile(file, pre_buffer=False)


@contextmanager
def _explained(store: Store, part: Part) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise lost(store, part.path) from None
    except (OSError, pa.ArrowInvalid, pl.exceptions.ComputeError) as error:
        if getattr(error, "errno", None):  # pyarrow's complaints about a file's bytes have none.
            raise
        raise outage(error) or damaged(store, part.path) from None


def _spans(parquet: pq.ParquetFile) -> list[slice]:
    sizes = (parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups))
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def read_frames(
    store: Store, part: Part, empty: pl.DataFrame, where: pl.Expr | None = None, ahead: int = 0
) -> Iterator[pl.DataFrame]:
    """A part's rows in order, as if it had the columns of `empty`. polars decodes nearly twice as fast as pyarrow.

    It decodes far ahead of a slow caller, unless `ahead` says how many rows it may decode at a time.
    """
    check_unless_of_table(store, part)
    options = store.engine_options() or None
    rows = pl.scan_parquet(store.uri(part.path), glob=False, hive_partitioning=False, storage_options=options)
    with _explained(store, part):
        rows = conformed(rows, empty)
        ends = range(ahead, part.rows, ahead) if ahead else ()
        for some in (*(rows.slice(end - ahead, ahead) for end in ends), rows.slice(len(ends) * ahead)):
            yield from (some if where is None else some.filter(where)).collect_batches(chunk_size=BATCH_ROWS)


def conformed(rows: pl.LazyFrame, empty: pl.DataFrame) -> pl.LazyFrame:
    """The rows with the columns and types of `empty`. What is missing or cannot be cast is null."""
    present = rows.collect_schema()
    return rows.with_columns(
        (pl.col(name) if name in present else pl.lit(None)).cast(kind, strict=False).alias(name)
        for name, kind in empty.schema.items()
        if present.get(name) != kind
    ).select(empty.columns)


class PartWriter:
    """Writes batches to as many parts as they need. If the block raises, the unfinished part is dropped.

    Give one writer either Arrow's batches or polars' frames, not both: a frame's text is written without a copy.
    """

    def __init__(self, store: Store, folder: str, schema: pa.Schema, name: str = "") -> None:
        self.parts: list[Part] = []
        self._store = store
        self._folder = folder
        self._name = name or fresh_name()
        self._schema = schema
        self._open = ExitStack()
        self._writer: pq.ParquetWriter | None = None
        self._pending: list[pa.Table] = []
        self._pending_bytes = 0
        self._part_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0]:
            self._open.__exit__(*failure)
            return
        with self._open:
            self._flush()

    def write(self, rows: pa.Table | pa.RecordBatch | pl.DataFrame) -> None:
        if not len(rows):
            return
        if isinstance(rows, pl.DataFrame):
            table, size = _as_views(rows, self._schema)
        else:
            table = _cast(pa.table(rows), self._schema)
            size = table.nbytes
        self._pending.append(table)
        self._pending_bytes += size
        if self._pending_bytes >= _ROW_GROUP_BYTES or len(self._pending) > 256:
            self._flush()

    def _flush(self) -> None:
        if not self._pending:
            return
        group, self._pending = pa.concat_tables(self._pending), []
        self._writer = self._writer or self._start_part(group)
        self._writer.write_table(group, row_group_size=4 * BATCH_ROWS)
        self.parts[-1] = Part(self.parts[-1].path, self.parts[-1].rows + group.num_rows)
        self._part_bytes, self._pending_bytes = self._part_bytes + self._pending_bytes, 0
        if self._part_bytes >= _PART_BYTES:
            self._open.close()
            self._writer, self._part_bytes = None, 0

    def _start_part(self, first: pa.Table) -> pq.ParquetWriter:
        # The names of a writer's parts sort in the order written, which keeps the order of their rows.
        self.parts.append(Part(f"{self._folder}/{self._name}-{len(self.parts):05}.parquet", 0))
        sample = first.slice(0, _SAMPLE_ROWS).cast(self._schema)
        repetitive = _repetitive_columns(sample)
        counted = (field.name for field in self._schema if _is_count(field.type) and field.name not in repetitive)
        file = ChecksumWriter(self._open.enter_context(self._store.create(self.parts[-1].path)))
        writer = pq.ParquetWriter(
            file,
            first.schema,
            compression=_compression(sample, repetitive),
            use_dictionary=repetitive,
            column_encoding=dict.fromkeys(counted, "DELTA_BINARY_PACKED"),
            write_statistics=False,
            store_decimal_as_integer=True,
            store_schema=False,
        )
        return self._open.enter_context(_closing(writer, file))


@contextmanager
def _closing(writer: pq.ParquetWriter, file: ChecksumWriter) -> Iterator[pq.ParquetWriter]:
    with writer:
        yield writer
        file.hold_back()
    file.finish()


def _cast(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """The rows in this schema. Arrow's cast takes time even when the types are right already."""
    chosen = rows.select(schema.names)
    return chosen if chosen.schema == schema else chosen.cast(schema)


def _as_views(rows: pl.DataFrame, schema: pa.Schema) -> tuple[pa.Table, int]:
    """A frame as Arrow, with its text as string views, and the bytes that it would take as plain strings.

    Views keep alive the text of rows that were filtered out, so a frame that is mostly such text is copied.
    """
    views = pa.schema(field.with_type(pa.string_view()) if field.type == pa.string() else field for field in schema)
    table = _cast(rows.to_arrow(compat_level=pl.CompatLevel.newest()), views)
    size = int(rows.estimated_size()) + _OFFSET_BYTES * len(rows) * rows.dtypes.count(pl.String())
    is_worth_copying = table.get_total_buffer_size() > _MOST_HELD_A_BYTE * size
    return table.cast(schema).cast(views) if is_worth_copying else table, size


def _compression(rows: pa.Table, repetitive: Sequence[str]) -> str | dict[str, str]:
    """Snappy, except for text that it cannot shrink, such as ids. zstd would make a load take a tenth longer."""
    if any(pa.types.is_nested(kind) for kind in rows.schema.types):  # Their leaves would each have to be named.
        return "snappy"
    codecs = dict.fromkeys(rows.schema.names, "snappy")
    for name, column in zip(rows.schema.names, rows.slice(0, _COMPRESSED_ROWS).columns, strict=True):
        if pa.types.is_string(column.type) and name not in repetitive:
            text = pa.concat_arrays(column.chunks).buffers()[2]
            if text and text.size > _COMPRESSED_ROWS and pa.compress(text, "snappy").size > 0.95 * text.size:
                codecs[name] = "none"
    return codecs


def _is_count(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_date32(kind) or pa.types.is_timestamp(kind))


def _repetitive_columns(sample: pa.Table) -> list[str]:
    """The text columns with few distinct values. A dictionary shrinks those, and only slows down the others."""
    text = (field.name for field in sample.schema if pa.types.is_string(field.type))
    return [name for name in text if len(sample[name].unique()) * 4 < sample.num_rows]
