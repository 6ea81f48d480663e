"""Proposes a column's type by trying the casts of a load. When in doubt it is a string, which loses nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl
import pyarrow as pa

from seamline.config.columns import MAX_DIGITS, Column
from seamline.context import counted
from seamline.load.draft.sample import Sampled
from seamline.load.parse.casting import cast_cells
from seamline.load.parse.cells import UNSETTLED, Cells, Findings
from seamline.load.parse.moments import DAY_FIRST, MONTH_FIRST
from seamline.load.parse.numbers import COMMA, POINT

_NULL_WORDS = ("null", "none", "na", "n/a", "#n/a", "nan", "nat", r"\n", "-", "0000-00-00", "0000-00-00 00:00:00")
_CODE_WORDS = {"id", "key", "code", "no", "nr", "number", "ref", "sku", "upc", "ean", "zip", "postal", "phone", "ssn"}
_MONEY_WORDS = {"amount", "price", "cost", "revenue", "total", "subtotal", "tax", "discount", "balance", "spend", "ltv"}
_FLAG_WORDS = {"is", "has", "flag", "opt", "optin", "optout", "active", "deleted", "subscribed", "unsubscribed"}
_TIME_WORDS = {"date", "day", "dt", "on", "at", "time", "timestamp", "born", "dob", "birthdate", "birthday", "updated"}
# Leading zeros, a plus sign and more digits than any quantity has all mark a code.
_CODE = r"^(0[0-9]|\+|[0-9]{13,}$)"
_MISFITS_ALLOWED = 0.001


@dataclass
class Proposal:
    settings: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    is_in_either_order: bool = False


def propose_types(columns: Sequence[Sampled], today: date) -> dict[str, Proposal]:
    """Dates that could be in either order take the one that the file's other columns prove."""
    proposals = {column.name: _propose_type(column, today) for column in columns}
    proven = {each.settings["format"] for each in proposals.values() if "format" in each.settings}
    for each in proposals.values() if len(proven) == 1 else ():
        if each.is_in_either_order:
            each.settings["format"] = min(proven)
            each.notes[-1] = "in the order of the file's other dates"
    return proposals


def _propose_type(column: Sampled, today: date) -> Proposal:
    if declared := _own_type(column.source):
        return Proposal({"type": declared})
    is_null_word = column.filled.str.to_lowercase().is_in(_NULL_WORDS)
    values = column.filled.filter(~is_null_word)
    if values.is_empty():
        return Proposal({"type": "string"}, ["empty in the sample"])
    for kind in _candidates({*column.words, *["number"] * ("#" in column.header)}, values):
        if proposal := _fit(kind, values, today):
            if is_null_word.any():
                proposal.settings["nulls"] = sorted(column.filled.filter(is_null_word).unique())
            return proposal
    return Proposal({"type": "string"})


def _own_type(source: pa.DataType) -> str | None:
    if pa.types.is_decimal(source) and 0 <= source.scale <= source.precision <= MAX_DIGITS:
        return f"decimal({source.precision},{source.scale})"
    tests = {
        "integer": pa.types.is_integer,
        "float": pa.types.is_floating,
        "boolean": pa.types.is_boolean,
        "date": pa.types.is_date,
        "datetime": pa.types.is_timestamp,
    }
    return next((name for name, test in tests.items() if test(source)), None)


def _candidates(words: set[str], values: pl.Series) -> Iterator[str]:
    is_digits = values.str.contains("^[0-9]+$").all()
    is_code = words & _CODE_WORDS
    # 1 may be a count and F a size, unless the name or a whole word says otherwise.
    if words & _FLAG_WORDS or values.str.contains("(?i)^(true|false|yes|y|ja|nein|oui|sí|wahr|vrai)$").any():
        yield "boolean"
    if words & _TIME_WORDS or not (is_digits or is_code):
        yield from ("datetime",) if values.str.contains(":").any() else ("date", "datetime")
    if is_code or values.str.contains(_CODE).any():
        return
    if not words & _MONEY_WORDS and not values.str.contains(r"[.,][0-9]{1,2}([^0-9]|$)|\.[0-9]+$|\p{Sc}").any():
        yield "integer"
    yield from ("decimal(18,2)", "decimal(18,4)", "float")


def _fit(kind: str, values: pl.Series, today: date) -> Proposal | None:
    cells = Cells.alone(values.to_arrow().cast(pa.string()), Column(type=kind), "UTC", today)
    problems = pl.Series(cast_cells(cells).problems or [], dtype=pl.String).drop_nulls()
    misfits = problems.filter(problems != UNSETTLED)
    # A value that is only too fine or too large for this type calls for the next one.
    if len(misfits) > _MISFITS_ALLOWED * len(values) or misfits.str.contains("round|large").any():
        return None
    proposal = Proposal({"type": kind} | _conventions(kind, cells.findings))
    if len(misfits):
        proposal.notes.append(f"{counted(len(misfits), 'value')} of the sample would be rejected")
    if len(misfits) < len(problems) or (cells.findings.rows[DAY_FIRST] and cells.findings.rows[MONTH_FIRST]):
        choice = "`format` to dd/MM/yyyy or MM/dd/yyyy" if kind.startswith("date") else '`decimal_mark` to "." or ","'
        proposal.notes.append(f"ambiguous: set {choice}")
        proposal.is_in_either_order = kind.startswith("date") and not cells.findings.rows[DAY_FIRST]
    return proposal


def _conventions(kind: str, findings: Findings) -> dict[str, str]:
    """What the sample proves is written down, since a later, smaller file may not prove it again."""
    found = {finding for finding, rows in findings.rows.items() if rows}
    if kind.startswith("date") and len(order := found & {DAY_FIRST, MONTH_FIRST}) == 1:
        return {"format": "dd/MM/yyyy" if DAY_FIRST in order else "MM/dd/yyyy"}
    return {"decimal_mark": ","} if COMMA in found and POINT not in found else {}
