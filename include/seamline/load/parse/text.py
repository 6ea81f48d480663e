"""Typed values, from Parquet, Avro and CBOR, in a spelling that loses nothing."""

import json
import math
from base64 import b64encode
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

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
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_duration(kind):
        return _each(values, str)
    if pa.types.is_nested(kind):
        return _each(values, lambda value: json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":")))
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
    cells = values.to_pylist(maps_as_pydicts="lossy")
    return pa.array([None if cell is None else spell(cell) for cell in cells], pa.string())


def _plain(value: Any) -> Any:
    """The value in JSON's own types."""
    match value:
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list():
            return [_plain(item) for item in value]
        case bytes():
            return b64encode(value).decode()
        case float():
            return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
