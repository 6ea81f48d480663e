"""Edits the text in a column, however deeply it is nested."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

Rows = npt.NDArray[np.int64]
Label = str | pl.Series
"""A column's or a field's name, or each value's key in a map."""
Edit = Callable[[pl.Series, Rows, Label], pl.Series | None]
"""A function that is given some texts and the row of each, and returns them changed, or else None."""


def as_batch(frame: pl.DataFrame) -> pa.RecordBatch:
    return pa.RecordBatch.from_struct_array(frame.to_struct().rechunk().to_arrow())


def edited(array: pa.Array, rows: Rows, label: Label, edit: Edit) -> pa.Array:
    """The array itself, unless `edit` changes any of its texts."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        decoded = array.dictionary_decode()
        return array if (changed := edited(decoded, rows, label, edit)) is decoded else changed.cast(kind)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        texts = edit(pl.Series(array), rows, label)
        return array if texts is None else texts.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(kind)
    if pa.types.is_struct(kind):
        before = array.flatten()
        after = [edited(child, rows, field.name, edit) for child, field in zip(before, kind, strict=True)]
        is_same = all(old is new for old, new in zip(before, after, strict=True))
        return array if is_same else pa.StructArray.from_arrays(after, fields=list(kind), mask=array.is_null())
    if pa.types.is_map(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _with_items_edited(array, rows, label, edit)
    return array


def _with_items_edited(array: pa.Array, rows: Rows, label: Label, edit: Edit) -> pa.Array:
    bounds = array.offsets.to_numpy()
    items, offsets = array.values[bounds[0] : bounds[-1]], pa.array(bounds - bounds[0])
    keys: list[pa.Array] = []
    if pa.types.is_map(array.type):
        *keys, items = items.flatten()
    if keys or not isinstance(label, str):
        label = pl.Series(keys[0]) if keys and pa.types.is_string(keys[0].type) else ""
    changed = edited(items, np.repeat(rows, np.diff(bounds)), label, edit)
    if changed is items:
        return array
    return type(array).from_arrays(offsets, *keys, changed, type=array.type, mask=array.is_null())
