"""Values as text and as JSON."""

import json
import math
from collections.abc import Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from json.encoder import encode_basestring as _quoted
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seamline.errors import DataError

_encode = json.JSONEncoder(ensure_ascii=False).encode


class Numeral(str):
    """A JSON number as it was written, since a float would round it."""

    __slots__ = ()


def as_json(value: Any) -> str:
    # Parsed JSON is mostly text and dicts, so those go first, and round the slower checks.
    if isinstance(value, str):
        return value if type(value) is Numeral else _quoted(value)
    if type(value) is dict or isinstance(value, Mapping):
        return "{" + ", ".join([f"{_quoted(as_text(key))}: {as_json(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return _encode(value)
    if isinstance(value, list | tuple | set | frozenset):
        return "[" + ", ".join(map(as_json, value)) + "]"
    if isinstance(value, bytes):
        return as_json({"hex": value.hex()})
    return _encode(as_text(value))


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if type(value) is dict:
        return as_json(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float | None):
        return _encode(value)
    if isinstance(value, Mapping | list | tuple | set | frozenset | bytes):
        return as_json(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return format(value, "f") if isinstance(value, Decimal) and abs(value.adjusted()) < 100 else str(value)


def json_lines(batch: pa.RecordBatch) -> Iterator[str]:
    try:
        if batch.num_columns and all(map(pa.types.is_string, batch.schema.types)):
            return map(str, _objects_of_texts(batch).to_pylist())
        rows = batch.to_pylist(maps_as_pydicts="strict")
    except (OverflowError, KeyError, ValueError):
        raise DataError(
            "a value has no JSON form: a year past 9999, a map with a repeated key, or text that is not UTF-8",
            "Ask the sender to fix it.",
        ) from None
    return map(as_json, rows)


def _objects_of_texts(batch: pa.RecordBatch) -> pa.Array:
    pieces: list[str | pa.Array] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        pieces += [f"{', ' if pieces else '{'}{_quoted(name)}: ", _in_quotes(column).fill_null("null")]
    return pc.binary_join_element_wise(*pieces, "}", "")


def _in_quotes(texts: pa.Array) -> pa.Array:
    needs_escapes = pc.match_substring_regex(texts, r'["\\\x00-\x1f]').fill_null(False)
    escaped = pa.array(map(_quoted, texts.filter(needs_escapes).to_pylist()), pa.string())
    return pc.replace_with_mask(pc.binary_join_element_wise('"', texts, '"', ""), needs_escapes, escaped)
