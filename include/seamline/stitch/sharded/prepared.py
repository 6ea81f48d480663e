"""Records that are ready for comparing, as rows of a frame that can be sent to another shard."""

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.kernels.hashing import NO_VALUE
from seamline.kernels.texts import Texts
from seamline.stitch.layout import GIVEN, SURNAME, RecordLayout
from seamline.stitch.records import Records


def portable(records: Records, packed: pl.Series, first_row: int) -> pl.DataFrame:
    """Each record's `row`, `packed` text and `marks`: what junk and frequencies have done to its cells."""
    values, rarity, spans, _, _ = records.cells
    is_swapped = spans[:, GIVEN, 0] > spans[:, SURNAME, 0]
    marks = np.column_stack([rarity, np.packbits(np.column_stack([values == NO_VALUE, is_swapped]), axis=1)])
    column = pa.FixedSizeListArray.from_arrays(marks.ravel(), marks.shape[1])
    return pl.DataFrame({"row": first_row + np.arange(len(records), dtype=np.int32), "packed": packed, "marks": column})


def restore(rows: pl.DataFrame, layout: RecordLayout) -> Records:
    records, slots = Records.index(Texts.of(rows["packed"]), layout), len(layout.slots)
    marks = rows["marks"].to_numpy()
    flags = np.unpackbits(marks[:, slots:], axis=1).view(np.bool_)
    records.swap(np.flatnonzero(flags[:, slots]), GIVEN, SURNAME)
    np.multiply(records.cells.values, ~flags[:, :slots], out=records.cells.values)
    records.cells.rarity[:] = marks[:, :slots]
    return records
