"""Tables that Fivetran fills, which say when each row was synced and keep the rows that were deleted."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from seamline.formats import header_key
from seamline.lake.ledger import DELETED
from seamline.sources.pull.job import Job


class Fivetran:
    """Changes nothing about a table without Fivetran's columns, or a raw courier's."""

    def __init__(self, columns: Iterable[str], job: Job) -> None:
        own = {name.lower(): name for name in columns if name.lower().startswith("_fivetran_") and job.feed}
        declared = {header_key(header) for headers in job.headers.values() for header in headers}
        self._unwanted = [name for name in own.values() if header_key(name) not in declared]
        self._takes_changes = bool(job.feed and job.feed.key and job.source and job.source.load != "truncate")
        self.watermark = own.get("_fivetran_synced") if self._takes_changes else None
        # History mode keeps every version of a row, and marks the current one.
        self._flag = own.get("_fivetran_active") or own.get("_fivetran_deleted")
        self._means_gone = "_fivetran_active" not in own
        # There, and in a table with no key, an update retires one row and adds another, which has to come last.
        has_versions = self._takes_changes and own.keys() & {"_fivetran_active", "_fivetran_id"}
        self.order = (self._flag, self._means_gone) if self._flag and has_versions else None

    def translate(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Deleted rows become delete markers, or are left out of a whole table."""
        rows = batch.drop_columns(self._unwanted)
        if not self._flag:
            return rows
        is_gone = pc.equal(batch[self._flag].cast(pa.bool_()), self._means_gone).fill_null(False)
        return rows.append_column(DELETED, is_gone) if self._takes_changes else rows.filter(pc.invert(is_gone))
