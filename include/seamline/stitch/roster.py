"""Gathers the records of every source, cleaned and in one order that depends only on their keys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.project import TaggedTable
from seamline.errors import DataError
from seamline.lake.record_key import as_text, record_key
from seamline.stitch.compiled import Array, in_parallel
from seamline.stitch.hashing import NO_VALUE, hash_texts
from seamline.stitch.layout import Layout, TaggedColumns
from seamline.stitch.normalise import normalise
from seamline.stitch.records import Records
from seamline.stitch.texts import Texts

NOT_KNOWN = -1


class Source(NamedTuple):
    table: TaggedTable
    batches: Iterable[pa.RecordBatch | pa.Table]


@dataclass(frozen=True)
class Cleaned:
    """Records in the order of their identities."""

    identities: Array
    """A hash of the table's name and the record's key."""
    fingerprints: Array
    """A hash of the record's values before cleaning."""
    packed: pa.LargeStringArray

    def rows_of(self, identities: Array) -> Array:
        """The row of each identity, or NOT_KNOWN."""
        order = np.argsort(identities, kind="stable")  # A search is several times as fast in order.
        rows = np.empty(len(order), np.int32)
        rows[order] = np.searchsorted(self.identities, identities[order])
        return np.where(np.append(self.identities, NO_VALUE)[rows] == identities, rows, NOT_KNOWN)

    def records(self, layout: Layout, rows: Array | None = None) -> Records:
        return Records.index(Texts.of(self.packed if rows is None else self.packed.take(rows)), layout)


@dataclass(frozen=True)
class Roster:
    cleaned: Cleaned
    keys: pl.DataFrame
    """Each row's `source_table` and `record_key`."""
    updated: Array
    """The day of each record's last update, counted from 1970, or 0."""
    earlier_rows: Array
    """Each record's row in the earlier run, or NOT_KNOWN if it is new or has changed."""
    positions: Array
    """Each record's place in the order of reading."""


def identities_of(tables: pl.Series | str, keys: pl.Series) -> Array:
    return hash_texts(tables + ":" + keys)


def columns_read(table: TaggedTable) -> list[str]:
    return list(dict.fromkeys([*table.key, *table.tags, *table.updated[:1]]))


def gather(sources: Sequence[Source], layout: Layout, country: str, earlier: Cleaned | None = None) -> Roster:
    """Clean the sources' records, except those that an earlier run cleaned and that have not changed."""

    def read(item: tuple[TaggedTable, pa.RecordBatch | pa.Table]) -> tuple[pl.DataFrame, pa.LargeStringArray]:
        table, batch = item
        entries, values = _entries(table, batch)
        rows = _unchanged_rows(entries, earlier) if earlier else np.full(len(entries), NOT_KNOWN, np.int32)
        packed = normalise(values.filter(rows == NOT_KNOWN), table.tags, layout, country)
        return entries.with_columns(earlier=rows), Texts.of(packed).to_arrow()

    batches = in_parallel(read, chain.from_iterable(((table, batch) for batch in own) for table, own in sources))
    entries = pl.concat([_NO_ENTRIES, *(entries for entries, _ in batches)], rechunk=True)
    reusable = earlier.packed if earlier else pa.array([], pa.large_string())
    texts = pa.concat_arrays([reusable, *(packed for _, packed in batches)])
    del batches

    is_fresh = entries["earlier"] == NOT_KNOWN
    entries = entries.with_columns(text=(is_fresh.cum_sum() + len(reusable) - 1).zip_with(is_fresh, entries["earlier"]))
    positions = np.argsort(entries["identity"].to_numpy())
    entries = entries[positions]
    _refuse_repeated_keys(entries, sources)
    cleaned = Cleaned(
        entries["identity"].to_numpy(), entries["fingerprint"].to_numpy(), texts.take(entries["text"].to_arrow())
    )
    keys = entries.select("source_table", "record_key")
    return Roster(
        cleaned, keys, entries["updated"].to_numpy(), entries["earlier"].to_numpy(), positions.astype(np.int32)
    )


_NO_ENTRIES = pl.Schema(
    {
        "source_table": pl.Categorical(),
        "record_key": pl.String,
        "updated": pl.Int32,
        "identity": pl.UInt64,
        "fingerprint": pl.UInt64,
        "earlier": pl.Int32,
    }
).to_frame()


def _entries(table: TaggedTable, batch: pa.RecordBatch | pa.Table) -> tuple[pl.DataFrame, pl.DataFrame]:
    """What identifies each of the batch's records, and their tagged values as text."""
    present = [name for name in columns_read(table) if name in batch.schema.names]
    for name in present:
        if pa.types.is_nested(kind := batch.schema.field(name).type):
            raise DataError(f"the column `{name}` of `{table.name}` is a {kind}", "Tag only columns of single values.")
    rows = pl.DataFrame(batch.select(present))
    absent = pl.repeat(None, len(rows), dtype=pl.String)
    values = rows.select(**{name: as_text(name, batch.schema) if name in present else absent for name in table.tags})
    keys = rows.select(record_key(table.key, batch.schema) if set(table.key) <= set(present) else absent).to_series()
    if keys.has_nulls():
        raise DataError(
            f"`{table.name}` has rows with no {_key_name(table)}", "Give every row a key, or leave them out."
        )
    entries = rows.select(
        source_table=pl.repeat(table.name, len(rows), dtype=pl.Categorical),
        record_key=keys,
        updated=_day_updated(table, rows.schema),
        identity=identities_of(table.name, keys),
        fingerprint=values.hash_rows(),
    )
    return entries, values


def _day_updated(table: TaggedTable, schema: pl.Schema) -> pl.Expr:
    for name in (*TaggedColumns(table.tags).of("update-dt"), *table.updated[:1]):
        if schema.get(name) in (pl.Date, pl.Datetime):
            return pl.col(name).cast(pl.Date).cast(pl.Int32).fill_null(0)
    return pl.lit(0, pl.Int32)


def _unchanged_rows(entries: pl.DataFrame, earlier: Cleaned) -> Array:
    rows = earlier.rows_of(entries["identity"].to_numpy())
    known = np.flatnonzero(rows != NOT_KNOWN)
    rows[known[earlier.fingerprints[rows[known]] != entries["fingerprint"].to_numpy()[known]]] = NOT_KNOWN
    return rows


def _refuse_repeated_keys(entries: pl.DataFrame, sources: Sequence[Source]) -> None:
    repeats = entries.filter(pl.col("identity") == pl.col("identity").shift())["source_table"]
    for table, _ in sources:
        if count := (repeats == table.name).sum():
            cause = f"in `{table.name}`, {count:,} rows repeat another's {_key_name(table)}"
            raise DataError(cause, "A key must identify one row: remove the repeats, or choose other columns.")


def _key_name(table: TaggedTable) -> str:
    return ", ".join(f"`{column}`" for column in table.key)
