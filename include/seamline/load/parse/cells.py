"""The Arrow types of a feed's columns, what every cast takes and gives, and the text that typed values become.

Some spellings, such as 01/02/2024 and 1,234, mean nothing alone. A cast notes what the other values prove about
their file, and answers UNSETTLED for these until it is known.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple, Self

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from seamline.config.columns import Column
from seamline.config.events import CAMPAIGN_FIELDS
from seamline.config.feeds import Feed
from seamline.errors import DataError
from seamline.formats.values import as_text as value_as_text
from seamline.lake.history import PROVENANCE

INSTANT = pa.timestamp("us", "UTC")
TEXT_MAP = pa.map_(pa.string(), pa.string())
CONTEXT = pa.struct(
    {
        **dict.fromkeys(("ip", "locale", "userAgent"), pa.string()),
        "library": pa.struct(dict.fromkeys(("name", "version"), pa.string())),
        "page": pa.struct(dict.fromkeys(("path", "referrer", "search", "title", "url"), pa.string())),
        "campaign": pa.struct(dict.fromkeys(CAMPAIGN_FIELDS, pa.string())),
        "other": TEXT_MAP,
    }
)
"""An event's `context`. `other` comes last, since it takes whatever the fields before it leave."""
_TYPES = {
    "string": pa.string(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "datetime": INSTANT,
    "map": TEXT_MAP,
    "context": CONTEXT,
}
UNSETTLED = "can be read in two ways"
_VALUES_SAMPLED = 16
_NARROW = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}


def arrow_type(column: Column) -> pa.DataType:
    return pa.decimal128(*column.digits) if column.kind == "decimal" else _TYPES[column.kind]


def history_schema(feed: Feed) -> pa.Schema:
    """The feed's own columns, then where each row came from."""
    return pa.schema([*((name, arrow_type(column)) for name, column in feed.columns.items()), *PROVENANCE])


@dataclass
class Findings:
    """What the values of one column have shown about each origin: a file, or a member of an archive."""

    rows: defaultdict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    """By finding and origin, a row that shows it."""
    apart: set[int] = field(default_factory=set)
    """Origins whose rows come from many senders, so that one proves nothing about another."""
    complete: bool = False
    """Whether every value has been seen."""


class Cast(NamedTuple):
    """The result of casting some cells."""

    values: pa.Array
    """Null where there is a problem."""
    problems: pa.Array | None = None
    """Why each value could not be cast, in words that hold nothing of it."""

    @staticmethod
    def of(frame: pl.DataFrame, value: pl.Expr, problem: pl.Expr, target: pa.DataType) -> "Cast":
        """The cast that two expressions describe. A `problem` that the frame already has comes first."""
        frame = frame.with_columns(problem=pl.coalesce("^problem$", problem))
        values = frame.select(pl.when(pl.col("problem").is_null()).then(value)).to_series()
        return Cast(values.to_arrow().cast(target), frame["problem"].to_arrow().cast(pa.string()))


@dataclass(frozen=True)
class Cells:
    """Some values of one column."""

    values: pa.Array
    places: pl.DataFrame
    """The `origin`, `row` and delivery `day` of each, in the order of origins."""
    column: Column
    zone: str
    findings: Findings

    @classmethod
    def alone(cls, values: pa.Array, column: Column, zone: str, day: date) -> Self:
        """Cells for values that are a whole file by themselves."""
        rows = pl.int_range(1, len(values) + 1, eager=True).to_frame("row")
        return cls(values, rows.with_columns(origin=0, day=day), column, zone, Findings(complete=True))

    @property
    def text(self) -> pl.Series:
        """The values without spaces round them, and with the wide digits and marks of East Asian keyboards as ASCII."""
        text = pl.Series(self.values).str.strip_chars()
        return text.str.replace_many(_NARROW) if text.str.contains("[！-～]").any() else text

    def cast_rest(self, clean: pa.Array, cast: Callable[[Self], Cast]) -> Cast:
        """Cast the values that `cast_clean` left null, with a slower function that knows more spellings."""
        if clean.null_count == self.values.null_count:
            return Cast(clean)
        left = pc.and_(clean.is_null(), self.values.is_valid())
        rest = cast(replace(self, values=self.values.filter(left), places=self.places.filter(pl.Series(left))))
        problems = pc.replace_with_mask(pa.nulls(len(clean), pa.string()), left, rest.problems)
        return Cast(pc.replace_with_mask(clean, left, rest.values), problems)

    def note(self, finding: str, mask: pl.Series) -> None:
        """Record the finding for the origins of the cells in `mask`."""
        if mask.any():
            known = self.findings.rows[finding]
            for origin, row in self.places.filter(mask).group_by("origin").agg(pl.min("row")).iter_rows():
                if origin not in self.findings.apart:
                    known[origin] = min(row, known.get(origin, row))

    def found(self, finding: str) -> pl.Series:
        """For each cell, whether the finding holds for its origin."""
        known = self.findings.rows[finding]
        return self.places["origin"].is_in([origin for origin in self._origins if origin in known])

    def all_found(self, finding: str) -> bool:
        return all(origin in self.findings.rows[finding] for origin in self._origins)

    @property
    def _origins(self) -> range:
        origins = self.places["origin"]
        return range(origins[0], origins[-1] + 1) if len(origins) else range(0)


def first_problem(*checks: tuple[pl.Expr | pl.Series, str | None]) -> pl.Expr:
    """The reason that goes with the first condition that holds."""
    problem = pl.lit(None, pl.String)
    for condition, reason in reversed(checks):
        problem = pl.when(condition).then(pl.lit(reason, pl.String)).otherwise(problem)
    return problem


def starts_like(text: pa.Array, pattern: str) -> bool:
    """Whether the first few values match. It uses `re`, because Arrow would compile the pattern each time."""
    return all(cell is None or re.match(pattern, cell) for cell in text.slice(0, _VALUES_SAMPLED).to_pylist())


def cast_clean(text: pa.Array, pattern: str, target: pa.DataType, *, trust_arrow: bool = True) -> pa.Array:
    """The quick path: Arrow casts all values if it can, or else those that match `pattern`, leaving the others null."""
    if trust_arrow and starts_like(text, pattern):
        with suppress(pa.ArrowInvalid):
            return text.cast(target)
    return keep(text, pl.Series(text).str.contains(pattern).to_arrow()).cast(target)


def keep(values: pa.Array, mask: pa.Array) -> pa.Array:
    """The values where `mask` is true, and null elsewhere."""
    return pc.if_else(mask, values, pa.nulls(len(values), values.type))


def empty_as_null(text: pa.Array) -> pa.Array:
    lengths = pc.binary_length(text)
    return keep(text, lengths.cast(pa.bool_())) if pc.min(lengths).as_py() == 0 else text


def as_text(values: pa.Array) -> Cast:
    """Typed values, from Parquet, Avro and CBOR, as text that loses nothing."""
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
        return _each(values, value_as_text)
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
