"""Reads only those of a table's rows that the last run has not seen, which it tells by their origins."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.project import TaggedTable
from seamline.kernels.compiled import Array, in_parallel
from seamline.kernels.hashing import HashIndex, spread
from seamline.lake import Part, Table
from seamline.lake.origins import origins_of
from seamline.lake.parts import read_part, row_groups
from seamline.lake.table import stored_schema
from seamline.stitch.job import Job
from seamline.stitch.layout import Layout
from seamline.stitch.memo import Memo
from seamline.stitch.roster import NO_ENTRIES, NOT_KNOWN, ORIGIN, Cleaned, Known, Roster, Source, columns_read, gather
from seamline.stores import Store


def gather_all(job: Job, layout: Layout, earlier: Cleaned | None) -> Roster:
    sources = [_unseen(tagged, table, _find_none)[0] for tagged, table in job.tables]
    return gather(sources, layout, job.context.project.country, earlier)


def gather_unseen(job: Job, layout: Layout, earlier: Cleaned, memo: Memo, keys: Future[pl.DataFrame]) -> Roster:
    """`keys` has the `source_table` and `record_key` of each earlier record."""
    rows = np.arange(len(memo.origins), dtype=np.int32)
    find = HashIndex(memo.origins).mapping(rows, NOT_KNOWN)
    found = [_unseen(tagged, table, find) for tagged, table in job.tables]
    seen = np.sort(np.concatenate([rows[:0], *(some for _, own in found for some in own)]))
    numbers = {"identity": earlier.identities, "fingerprint": earlier.fingerprints, "earlier": rows}
    entries = keys.result().hstack(pl.DataFrame(numbers | {"updated": memo.updated, "origin": memo.origins}))
    known = Known(entries.select(NO_ENTRIES.columns), seen[np.count_nonzero(seen == NOT_KNOWN) :])
    return gather([source for source, _ in found], layout, job.context.project.country, earlier, known)


def _find_none(origins: Array) -> Array:
    return np.full(len(origins), NOT_KNOWN, np.int8)


def _unseen(tagged: TaggedTable, table: Table, find: Callable[[Array], Array]) -> tuple[Source, list[Array]]:
    """The rows to read, and for each part, its rows in the last run. `find` gives those by origin, or NOT_KNOWN."""
    origins = list(map(spread, in_parallel(origins_of(table), table.parts)))
    found, columns = list(map(find, origins)), columns_read(tagged, table.schema)
    batches = (
        batch
        for part, own, rows in zip(table.parts, origins, found, strict=True)
        for batch in _read(table.store, part, columns, own, rows == NOT_KNOWN)
    )
    return Source(tagged, batches), found


def _read(store: Store, part: Part, columns: list[str], origins: Array, is_wanted: Array) -> Iterator[pa.RecordBatch]:
    if not is_wanted.any():
        return
    starts, end = None, 0
    if not is_wanted.all():
        groups = [rows for rows in row_groups(store, part) if is_wanted[rows].any()]
        origins, is_wanted = (np.concatenate([column[rows] for rows in groups]) for column in (origins, is_wanted))
        starts = {rows.start for rows in groups}
    for batch in read_part(store, part, columns, starts):
        rows, end = slice(end, end + len(batch)), end + len(batch)
        own = is_wanted[rows]
        # Arrow cannot filter the string views that another tool's compaction leaves.
        wanted = batch if own.all() else batch.cast(stored_schema(batch.schema)).filter(own)
        yield wanted.append_column(ORIGIN, origins[rows][own])
