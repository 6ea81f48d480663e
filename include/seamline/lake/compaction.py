"""Joins the small files that a table gains, one a night, so that reading it stays quick."""

from seamline.lake.parts import PartWriter, read_part
from seamline.lake.table import Table

_SMALL_ROWS = 100_000
_WORTH_JOINING = 8


def compact(table: Table) -> int:
    """Return how many files were joined. The stamp stays, so nothing downstream runs again."""
    small = [part for part in table.parts if part.rows < _SMALL_ROWS]
    if len(small) < _WORTH_JOINING:
        return 0
    with PartWriter(table.store, table.folder, table.schema) as writer:
        for part in small:
            for batch in read_part(table.store, part):
                writer.write(batch)
    table.rearrange(small, writer.parts)
    return len(small)
