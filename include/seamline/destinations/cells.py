"""Turns values into what a format can hold, and keeps spreadsheets from running text."""

import numpy as np
import polars as pl
from polars.datatypes import DataTypeClass

DATETIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.fZ"

_FORMULA_START = r"^\s*[=+\-@＝＋－＠]"
# What _FORMULA_START can begin with in UTF-8. A look at one byte clears most columns at a fraction of the cost.
_SUSPECT_BYTES = b"=+-@ \t\n\v\f\r\xc2\xe1\xe2\xe3\xef"
_HARMLESS = "|".join(
    (
        r"[=+\-]+",
        r"[+\-][\d\s().,/\-]*(?:%|[eE][+\-]?\d+|(?i:x|ext\.?)\s*\d+)?",  # A number or a phone number.
        r"[+\-][\w.+\-]*@[\w.\-]+",  # An email address.
        r"@[\w.@ \-]*",  # A handle.
    )
)


def flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Lists, maps and structs as JSON text."""
    return frame.with_columns(_json_text(name, kind) for name, kind in frame.schema.items() if kind.is_nested())


def _json_text(name: str, kind: pl.DataType) -> pl.Expr:
    wrapped = pl.struct(v=_base64(pl.col(name), kind)).struct.json_encode()
    return pl.when(pl.col(name).is_not_null()).then(wrapped.str.slice(len('{"v":')).str.head(-1)).alias(name)


def without_binary(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(_base64(pl.col(name), kind) for name, kind in frame.schema.items() if _has_binary(kind))


def _has_binary(kind: pl.DataType | DataTypeClass) -> bool:
    if isinstance(kind, pl.Struct):
        return any(_has_binary(field.dtype) for field in kind.fields)
    if isinstance(kind, pl.Map):
        return _has_binary(kind.key) or _has_binary(kind.value)
    return _has_binary(kind.inner) if isinstance(kind, pl.List) else kind == pl.Binary


def _base64(value: pl.Expr, kind: pl.DataType | DataTypeClass) -> pl.Expr:
    """The value with any bytes in it as text, however deep."""
    if not _has_binary(kind):
        return value
    if isinstance(kind, pl.Struct):
        return value.struct.with_fields(_base64(pl.field(field.name), field.dtype) for field in kind.fields)
    if isinstance(kind, pl.Map):
        entries = pl.List(pl.Struct({"key": kind.key, "value": kind.value}))
        return _base64(value.map.entries(), entries).list.to_map()
    if isinstance(kind, pl.List):
        return value.list.eval(_base64(pl.element(), kind.inner))
    return value.bin.encode("base64")


def as_text(values: pl.Series) -> pl.Series:
    """Flat values as a delimited file shows them."""
    return values.dt.to_string(DATETIME_FORMAT) if values.dtype == pl.Datetime else values.cast(pl.String)


def guard_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """The rows with an apostrophe before each text that a spreadsheet would run, and how many those were."""
    guarded = 0
    for values in filter(_is_suspect, frame.get_columns()):
        harmless = values.str.contains(rf"^\s*(?:{_HARMLESS})\s*$")
        if harmless.all():
            continue
        formula = values.str.contains(_FORMULA_START) & ~harmless
        if count := int(formula.sum()):
            frame = frame.with_columns(("'" + values).zip_with(formula.fill_null(False), values).alias(values.name))
            guarded += count
    return frame, guarded


def _is_suspect(values: pl.Series) -> bool:
    if values.dtype != pl.String or values.is_empty():
        return False
    # Arrow's view of a text has 16 bytes: its length in four, and then how it starts.
    texts = values.to_arrow(compat_level=pl.CompatLevel.newest())
    views = np.frombuffer(texts.buffers()[1], np.uint8, 16 * len(texts), 16 * texts.offset)
    first_bytes = views[4::16].copy().tobytes()
    return any(byte in first_bytes for byte in _SUSPECT_BYTES)
