"""Pulls a table or a query from a database, as typed Parquet."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from seamline.config.base import suggest
from seamline.config.databases import DatabaseCourier
from seamline.config.templates import render
from seamline.databases import Selection
from seamline.errors import ConfigError
from seamline.formats import header_key
from seamline.sources.pull.fivetran import Fivetran
from seamline.sources.pull.job import Job, Pulled
from seamline.sources.pull.tally import Tally
from seamline.sources.pull.watermarks import Watermark, parse_mark


def pull(courier: DatabaseCourier, job: Job) -> Pulled:
    selection = Selection(
        courier.database_schema, courier.table, courier.query and render(courier.query, {"day": job.day})
    )
    with job.context.connections.database(courier.database).reader(job.deadline) as reader:
        job.usage.requests += 1
        columns = reader.columns(selection)
        fivetran = Fivetran(columns, job)
        # A query about one day is that day's delivery, whatever columns it has.
        name = courier.watermark or (None if courier.is_dated else fivetran.watermark)
        selection = replace(selection, fractions=_fractions(columns, job), first=fivetran.order)
        watermark = None
        if name:
            watermark = Watermark(_watermark_column(name, columns), courier.overlap, courier.overlap_ids, job.zone)
            if (since := parse_mark(watermark.since(job.cursor)) if job.cursor else courier.start) is not None:
                selection = replace(selection, since=(watermark.column, since))
        tally = Tally(watermark, job.cursor)
        job.usage.requests += 1
        with closing(reader.rows(selection)) as batches:
            _write(map(fivetran.translate, _counted(batches, tally, job)), job)
    return tally.result(".parquet")


def _watermark_column(name: str, columns: Mapping[str, bool]) -> str:
    found = name if name in columns else {column.lower(): column for column in columns}.get(name.lower())
    if not found:
        raise ConfigError(f"there is no column `{name}` to be the watermark", suggest(name, columns))
    if not columns[found]:
        raise ConfigError(f"the watermark `{name}` is not a time, a date or an exact number", "Cast it in a `query`.")
    return found


def _fractions(columns: Iterable[str], job: Job) -> frozenset[str]:
    declared = job.feed.columns if job.feed else {}
    names = [name for name, column in declared.items() if column.kind in ("float", "decimal")]
    keys = {header_key(header) for name in names for header in job.headers[name]}
    return frozenset(column for column in columns if header_key(column) in keys)


def _counted(batches: Iterable[pa.RecordBatch], tally: Tally, job: Job) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        tally.add(batch)
        job.usage.rows = tally.rows
        job.usage.size += batch.nbytes
        yield batch


def _write(batches: Iterator[pa.RecordBatch], job: Job) -> None:
    first = next(batches)
    with pq.ParquetWriter(job.file, first.schema, compression="lz4", write_statistics=False) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
