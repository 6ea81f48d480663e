"""What every cast takes and gives.

Some spellings, such as 01/02/2024 and 1,234, mean nothing alone. A cast notes what the other values prove about
their file, and answers UNSETTLED for these until it is known.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple, Self

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from seamline.config.columns import Column

UNSETTLED = "can be read in two ways"
_GLANCE = 16
_NARROW = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}


@dataclass
class Findings:
    """What the values of one column have shown about each origin: a file, or a member of an archive."""

    rows: defaultdict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    """By finding and origin, a row that shows it."""
    apart: set[int] = field(default_factory=set)
    """Origins whose rows come from many senders, so that one proves nothing about another."""
    complete: bool = False
    """Whether every value has been seen."""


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
        """Values that are a whole file by themselves."""
        rows = pl.int_range(1, len(values) + 1, eager=True).to_frame("row")
        return cls(values, rows.with_columns(origin=0, day=day), column, zone, Findings(complete=True))

    @property
    def text(self) -> pl.Series:
        """Without spaces round it, and with the wide digits and marks of East Asian keyboards as ASCII."""
        text = pl.Series(self.values).str.strip_chars()
        return text.str.replace_many(_NARROW) if text.str.contains("[！-～]").any() else text

    def only(self, mask: pa.Array) -> Self:
        return replace(self, values=self.values.filter(mask), places=self.places.filter(pl.Series(mask)))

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


class Cast(NamedTuple):
    values: pa.Array
    """Null where there is a problem."""
    problems: pa.Array | None = None
    """Why each value could not be cast, in words that hold nothing of it."""


def cast_of(frame: pl.DataFrame, value: pl.Expr, problem: pl.Expr, target: pa.DataType) -> Cast:
    """The cast that two expressions describe."""
    result = frame.with_columns(problem=problem).select(
        "problem", value=pl.when(pl.col("problem").is_null()).then(value)
    )
    return Cast(result["value"].to_arrow().cast(target), result["problem"].to_arrow().cast(pa.string()))


def starts_like(text: pa.Array, pattern: str) -> bool:
    """Arrow would compile the pattern afresh each time."""
    return all(cell is None or re.match(pattern, cell) for cell in text.slice(0, _GLANCE).to_pylist())


def cast_clean(text: pa.Array, pattern: str, target: pa.DataType, *, trust_arrow: bool = True) -> pa.Array:
    """The quick path: Arrow casts all values if it can, or else those that match `pattern`, leaving the others null."""
    if trust_arrow and starts_like(text, pattern):
        with suppress(pa.ArrowInvalid):
            return text.cast(target)
    return keep(text, pl.Series(text).str.contains(pattern).to_arrow()).cast(target)


def cast_rest(cells: Cells, clean: pa.Array, cast: Callable[[Cells], Cast]) -> Cast:
    """Fill in what the quick path left."""
    if clean.null_count == cells.values.null_count:
        return Cast(clean)
    left = pc.and_(clean.is_null(), cells.values.is_valid())
    rest = cast(cells.only(left))
    problems = pc.replace_with_mask(pa.nulls(len(clean), pa.string()), left, rest.problems)
    return Cast(pc.replace_with_mask(clean, left, rest.values), problems)


def keep(values: pa.Array, mask: pa.Array) -> pa.Array:
    """The values where `mask` is true, and null elsewhere."""
    return pc.if_else(mask, values, pa.nulls(len(values), values.type))
