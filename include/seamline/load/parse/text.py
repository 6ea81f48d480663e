"""Typed values, from Parquet, Avro and CBOR, in a spelling that loses nothing."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seamline.errors import DataError
from seamline.formats import spelling
from seamline.load.parse.cells import Cast, keep


def as_text(values: pa.Array) -> Cast:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    try:
        return Cast(_spelled(values))
    except pa.ArrowInvalid:
        if "binary" not in str(values.type):
            raise
    is_text = pa.array([cell is None or cell.decode(errors="ignore").encode() == cell for cell in values.to_pylist()])
    return Cast(_spelled(keep(values, is_text)), pc.if_else(is_text, None, "is not UTF-8 text"))


def _spelled(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_string(kind):
        return values
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_duration(kind) or pa.types.is_nested(kind):
        return _each(values, spelling.as_text)
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.binary_join_element_wise(values.cast(pa.timestamp(kind.unit)).cast(pa.string()), "Z", "")
    if pa.types.is_floating(kind):
        values = keep(values, pc.invert(pc.is_nan(values.cast(pa.float64()))))  # Dataframes write NaN for no value.
    text = values.cast(pa.string())
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        powers = pc.match_substring(text, "e", ignore_case=True).fill_null(False)
        return pc.replace_with_mask(text, powers, _each(text.filter(powers), lambda power: f"{Decimal(power):f}"))
    return text


def _each(values: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    try:
        cells = values.to_pylist(maps_as_pydicts="strict")
    except (OverflowError, KeyError, ValueError):
        cause = "a nested value has no JSON form: a year past 9999, or a map with a repeated key"
        raise DataError(cause, "Ask the sender to fix it, or leave the column out.", stage="parse") from None
    return pa.array([None if cell is None else spell(cell) for cell in cells], pa.string())
