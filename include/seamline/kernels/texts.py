"""Columns of text in the form that kernels read: Arrow's offsets and bytes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.kernels.compiled import CACHE_LINE, Array, in_parallel, kernel, prefetch, read_only

_LOOK_AHEAD = 8


class Texts(NamedTuple):
    offsets: Array
    data: Array

    @classmethod
    def of(cls, column: pl.Series | pa.LargeStringArray) -> Self:
        """The column's UTF-8 bytes; a null has none."""
        if isinstance(column, pl.Series):
            filled = column.fill_null("") if column.has_nulls() else column
            column = filled.to_arrow(compat_level=pl.CompatLevel.oldest())
        _, offsets, data = column.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        return cls(read_only(bounds), read_only(np.frombuffer(data or b"", np.uint8)))

    @classmethod
    def interleave(cls, pieces: Sequence[tuple[Self, Array]], length: int) -> Self:
        """Several columns as one. Each comes with its texts' places in the result, or -1 to leave one out."""
        offsets = np.zeros(length + 1, np.int64)
        for texts, places in pieces:
            offsets[places + 1] = np.diff(texts.offsets)
        offsets[0] = 0
        whole = cls(np.cumsum(offsets, out=offsets), np.empty(offsets[-1], np.uint8))
        in_parallel(lambda piece: _place(piece[0].offsets, piece[0].data, piece[1], *whole), pieces)
        return whole

    def to_arrow(self) -> pa.LargeStringArray:
        return pa.LargeStringArray.from_buffers(len(self.offsets) - 1, *map(pa.py_buffer, self))

    def to_series(self) -> pl.Series:
        return pl.Series(self.to_arrow())


@kernel
def _place(offsets: Array, data: Array, places: Array, new_offsets: Array, new_data: Array) -> None:
    last = len(places) - 1
    for row in range(len(places)):
        prefetch(new_offsets, new_offsets.itemsize * places[min(row + 2 * _LOOK_AHEAD, last)])
        soon = new_offsets[places[min(row + _LOOK_AHEAD, last)]]
        prefetch(new_data, soon)
        prefetch(new_data, soon + CACHE_LINE)
        if places[row] >= 0:
            text, room = data[offsets[row] : offsets[row + 1]], new_data[new_offsets[places[row]] :]
            for position in range(len(text)):
                room[position] = text[position]
