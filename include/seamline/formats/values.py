"""Values as text and as JSON."""

import json
import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from json.encoder import encode_basestring as _quoted
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seamline.errors import DataError
from seamline.formats.text import as_one_text, bytes_of

_encode = json.JSONEncoder(ensure_ascii=False).encode


class Numeral(str):
    """A JSON number as it was written, since a float would round it."""

    __slots__ = ()


def as_json(value: Any) -> str:
    """A value as JSON. Bytes become `{"hex": ...}`, and other types that JSON lacks become text."""
    if isinstance(value, str):
        return value if type(value) is Numeral else _quoted(value)
    if isinstance(value, dict | Mapping):
        return "{" + ", ".join([f"{_quoted(as_text(key))}: {as_json(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return _encode(value)
    if isinstance(value, list | tuple | set | frozenset):
        return "[" + ", ".join(map(as_json, value)) + "]"
    if isinstance(value, bytes):
        return as_json({"hex": value.hex()})
    return _encode(as_text(value))


def as_text(value: Any) -> str:
    """A value as the text of a cell. Objects and lists become JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, int | float | None):
        return _encode(value)
    if isinstance(value, Mapping | list | tuple | set | frozenset | bytes):
        return as_json(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return format(value, "f") if isinstance(value, Decimal) and abs(value.adjusted()) < 100 else str(value)


def json_lines(batch: pa.RecordBatch) -> bytes | memoryview:
    """A batch as NDJSON, with a line end after each row."""
    try:
        if batch.num_rows and batch.num_columns and all(map(pa.types.is_string, batch.schema.types)):
            return _lines_of_texts(batch)
        rows = batch.to_pylist(maps_as_pydicts="strict")
    except (OverflowError, KeyError, ValueError):
        raise DataError(
            "a value has no JSON form: a year past 9999, a map with a repeated key, or text that is not UTF-8",
            "Ask the sender to fix it.",
        ) from None
    return "".join(f"{as_json(row)}\n" for row in rows).encode()


def _lines_of_texts(batch: pa.RecordBatch) -> memoryview:
    """The same lines as `as_json` gives, joined by Arrow, which is over ten times as fast."""
    pieces: list[str | pa.Array] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        cells = pc.binary_join_element_wise('"', _escaped(column), '"', "").fill_null("null")
        pieces += [f"{', ' if pieces else '{'}{_quoted(name)}: ", cells]
    lines = bytes_of(pc.binary_join_element_wise(*pieces, "}\n", ""))
    as_one_text(lines)  # Parquet's text may not be UTF-8.
    return lines


def _escaped(texts: pa.Array) -> pa.Array:
    codes = np.frombuffer(bytes_of(texts), np.uint8)
    controls = np.flatnonzero(np.bincount(codes[codes < 0x20])).tolist()
    for mark in [*(mark for mark in '\\"' if (codes == ord(mark)).any()), *map(chr, controls)]:
        texts = pc.replace_substring(texts, mark, _quoted(mark)[1:-1])
    return texts
