"""Casts one column to its declared type, from text or from the types that a format keeps."""

import json
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from seamline.load.parse.cells import Cast, Cells, cast_clean, cast_of, cast_rest, keep
from seamline.load.parse.moments import cast_moments, within_calendar
from seamline.load.parse.numbers import cast_numbers
from seamline.load.parse.schema import arrow_type

# The last of each are what spreadsheets in other languages write.
_TRUE = ("true", "t", "yes", "y", "on", "1", "1.0", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
_FALSE = ("false", "f", "no", "n", "off", "0", "0.0", "falsch", "faux", "falso", "onwaar")


def cast_cells(cells: Cells) -> Cast:
    column, values = cells.column, cells.values
    if pa.types.is_dictionary(values.type):
        values = values.dictionarydecode()
    if not column.nulls and _is_stored_as_is(values, arrow_type(column)):
        return Cast(values)
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        column = column.model_copy(update={"decimal_mark": "."})
    text, unreadable = decode(values)
    if column.trim:
        text = pc.utf8_trim_whitespace(text)
    if column.nulls:
        text = keep(text, (~pl.Series(text).str.strip_chars().is_in(column.nulls)).to_arrow())
    cast = _CASTS[column.kind](replace(cells, values=_empty_as_null(text), column=column))
    if unreadable is None:
        return cast
    return Cast(cast.values, unreadable if cast.problems is None else pc.coalesce(unreadable, cast.problems))


def _is_stored_as_is(values: pa.Array, target: pa.DataType) -> bool:
    if values.type != target or pa.types.is_string(target):
        return False
    if pa.types.is_floating(target):
        return bool(pl.Series(values).is_finite().all())
    return not pa.types.is_temporal(target) or within_calendar(values).null_count == values.null_count


def decode(values: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """The values as text, and the problem of any that are bytes and not text."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    try:
        return _as_text(values), None
    except pa.ArrowInvalid:
        raw = values.to_pylist()
        is_text = pa.array([cell is None or cell.decode(errors="ignore").encode() == cell for cell in raw])
        return _as_text(keep(values, is_text)), pc.if_else(is_text, None, "is not UTF-8 text")


def _as_text(values: pa.Array) -> pa.Array:
    """Typed values in a spelling that loses nothing, so that one set of rules casts every format."""
    kind = values.type
    if pa.types.is_string(kind):
        return values
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_duration(kind):
        return _each(values, str)
    if pa.types.is_nested(kind):
        return _each(values, lambda value: json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str))
    if pa.types.is_floating(kind):
        values = keep(values, pc.invert(pc.is_nan(values)))  # Dataframes write NaN for a missing number.
    text = values.cast(pa.string())
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        powers = pc.match_substring(text, "e", ignore_case=True).fill_null(False)
        return pc.replace_with_mask(text, powers, _each(text.filter(powers), lambda power: f"{Decimal(power):f}"))
    return text


def _each(values: pa.Array, spell: Callable[[str], str]) -> pa.Array:
    cells = values.to_pylist(maps_as_pydicts="lossy")
    return pa.array([None if cell is None else spell(cell) for cell in cells], pa.string())


def _empty_as_null(text: pa.Array) -> pa.Array:
    lengths = pc.binary_length(text)
    return keep(text, lengths.cast(pa.bool_())) if pc.min(lengths).as_py() == 0 else text


def _cast_booleans(cells: Cells) -> Cast:
    clean = cast_clean(cells.values, "^(?i:true|false|1|0)$", lambda text: text.cast(pa.bool_()))
    return cast_rest(cells, clean, _cast_words)


def _cast_words(cells: Cells) -> Cast:
    word = pl.col("word")
    problem = pl.when(~word.is_in((*_TRUE, *_FALSE, ""))).then(pl.lit("is not true or false, yes or no, 1 or 0"))
    value = pl.when(word != "").then(word.is_in(_TRUE))
    return cast_of(cells.text.str.to_lowercase().to_frame("word"), value, problem, pa.bool_())


_CASTS: dict[str, Callable[[Cells], Cast]] = {
    "string": lambda cells: Cast(cells.values),
    "integer": cast_numbers,
    "float": cast_numbers,
    "decimal": cast_numbers,
    "boolean": _cast_booleans,
    "date": cast_moments,
    "datetime": cast_moments,
}
