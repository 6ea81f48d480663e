"""Reads only those of a table's rows that the last run has not seen, which it tells by their origins."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.project import TaggedTable
from seamline.lake import Table
from seamline.lake.origins import origins_of
from seamline.lake.parts import read_part
from seamline.stitch.compiled import Array
from seamline.stitch.hashing import HashIndex, spread
from seamline.stitch.job import Job
from seamline.stitch.layout import Layout
from seamline.stitch.memo import Memo
from seamline.stitch.roster import NO_ENTRIES, NOT_KNOWN, ORIGIN, Cleaned, Known, Roster, Source, columns_read, gather


def gather_tables(job: Job, layout: Layout, earlier: Cleaned | None, memo: Memo | None) -> Roster:
    country = job.context.project.country
    if not (earlier and memo):
        return gather([_unseen(tagged, table, None)[0] for tagged, table in job.tables], layout, country, earlier)
    with ThreadPoolExecutor(1) as background:
        entries = background.submit(_entries, job.identities, earlier, memo)
        find = HashIndex(memo.origins).mapping(np.arange(len(memo.origins), dtype=np.int32), NOT_KNOWN)
        found = [_unseen(tagged, table, find) for tagged, table in job.tables]
    rows = np.sort(np.concatenate([np.empty(0, np.int32), *(rows for _, seen in found for rows in seen)]))
    return gather([source for source, _ in found], layout, country, earlier, Known(entries.result(), rows))


def _entries(identities: Table, cleaned: Cleaned, memo: Memo) -> pl.DataFrame:
    """Those of the last run."""
    names = identities.scan().select(pl.col("source_table").cast(pl.Categorical), "record_key").collect().rechunk()
    numbers = {"identity": cleaned.identities, "fingerprint": cleaned.fingerprints}
    numbers |= {"updated": memo.updated, "origin": memo.origins, "earlier": np.arange(len(names), dtype=np.int32)}
    return names.hstack(pl.DataFrame(numbers)).select(NO_ENTRIES.columns)


def _unseen(tagged: TaggedTable, table: Table, find: Callable[[Array], Array] | None) -> tuple[Source, list[Array]]:
    """The rows to read, and the others' rows in the last run. `find` gives those by origin, or NOT_KNOWN."""
    origins_in, columns = origins_of(table), columns_read(tagged, table.schema)
    wanted, seen = [], []
    for part in table.parts:
        origins, is_new = spread(origins_in(part)), np.ones(part.rows, np.bool_)
        if find:
            rows = find(origins)
            is_new = rows == NOT_KNOWN
            seen.append(rows[~is_new])
        if is_new.any():
            wanted.append((part, origins, is_new))

    def batches() -> Iterator[pa.RecordBatch]:
        for part, origins, is_new in wanted:
            end = 0
            for batch in read_part(table.store, part, columns):
                rows, end = slice(end, end + len(batch)), end + len(batch)
                whole = batch.append_column(ORIGIN, origins[rows])
                yield whole if is_new[rows].all() else whole.filter(is_new[rows])

    return Source(tagged, batches()), seen
