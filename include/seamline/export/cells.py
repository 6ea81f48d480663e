"""Turns values into what a format can hold, and keeps spreadsheets from running text."""

import polars as pl

DATETIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.fZ"

_FORMULA_START = r"^\s*[=+\-@＝＋－＠]"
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
    return frame.with_columns(_json_text(name) for name, kind in frame.schema.items() if kind.is_nested())


def _json_text(name: str) -> pl.Expr:
    wrapped = pl.struct(v=pl.col(name)).struct.json_encode()
    return pl.when(pl.col(name).is_not_null()).then(wrapped.str.slice(len('{"v":')).str.head(-1)).alias(name)


def without_binary(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.Binary).bin.encode("base64"))


def as_text(values: pl.Series) -> pl.Series:
    """Flat values as a delimited file shows them."""
    return values.dt.to_string(DATETIME_FORMAT) if values.dtype == pl.Datetime else values.cast(pl.String)


def guard_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """The rows with an apostrophe before each text that a spreadsheet would run, and how many those were."""
    guarded = 0
    for values in frame.select(pl.col(pl.String)):
        suspect = values.str.contains(_FORMULA_START)
        if not suspect.any():
            continue
        formula = (suspect & ~values.str.contains(rf"^\s*(?:{_HARMLESS})\s*$")).fill_null(False)
        if count := int(formula.sum()):
            frame = frame.with_columns(("'" + values).zip_with(formula, values).alias(values.name))
            guarded += count
    return frame, guarded
