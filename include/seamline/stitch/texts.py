"""Columns of text in the form that kernels read: Arrow's offsets and bytes."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.stitch.compiled import Array


class Texts(NamedTuple):
    offsets: Array
    data: Array

    @classmethod
    def of(cls, column: pl.Series | pa.LargeStringArray) -> Self:
        """The column's UTF-8 bytes; a null has none."""
        if isinstance(column, pl.Series):
            column = (column.fill_null("") if column.has_nulls() else column).to_arrow(
                compat_level=pl.CompatLevel.oldest()
            )
        _, offsets, data = column.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        return cls(_read_only(bounds), _read_only(np.frombuffer(data or b"", np.uint8)))

    def to_arrow(self) -> pa.LargeStringArray:
        return pa.LargeStringArray.from_buffers(len(self.offsets) - 1, *map(pa.py_buffer, self))

    def to_series(self) -> pl.Series:
        return pl.Series(self.to_arrow())


def _read_only(array: Array) -> Array:
    """Numba compiles a kernel again for each mix of writable and read-only arguments."""
    array.flags.writeable = False
    return array
