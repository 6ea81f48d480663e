"""Proposes a feed from a sample file, as YAML to paste into the project file.

A type is proposed by trying the casts of a load. When in doubt it is a string, which loses nothing. A tag is proposed
from the column's name.
"""

import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import combinations
from typing import Any

import polars as pl
import pyarrow as pa
from anyascii import anyascii
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from seamline.config.columns import MAX_DIGITS, NUMBER_KINDS, Column
from seamline.config.tags import USUAL_NAMES, is_profile_tag
from seamline.context import counted
from seamline.errors import DataError
from seamline.formats import Rows, header_key
from seamline.identifiers.columns import UPDATED_NAMES, guess_tags
from seamline.load.parse.casting import cast_cells
from seamline.load.parse.cells import UNSETTLED, Cells, Findings, as_text
from seamline.load.parse.moments import DAY_FIRST, MONTH_FIRST
from seamline.load.parse.numbers import COMMA, POINT

_SAMPLE_ROWS = 100_000
_NULL_WORDS = ("null", "none", "na", "n/a", "#n/a", "nan", "nat", r"\n", "-", "0000-00-00", "0000-00-00 00:00:00")
_CODE_WORDS = {"id", "key", "code", "no", "nr", "number", "ref", "sku", "upc", "ean", "zip", "postal", "phone", "ssn"}
_MONEY_WORDS = {"amount", "price", "cost", "revenue", "total", "subtotal", "tax", "discount", "balance", "spend", "ltv"}
_FLAG_WORDS = {"is", "has", "flag", "opt", "optin", "optout", "active", "deleted", "subscribed", "unsubscribed"}
_TIME_WORDS = {"date", "day", "dt", "on", "at", "time", "timestamp", "born", "dob", "birthdate", "birthday", "updated"}
# Leading zeros, a plus sign and more digits than any quantity has all mark a code.
_CODE = r"^(0[0-9]|\+|[0-9]{13,}$)"
_MISFITS_ALLOWED = 0.001
_ORDER_TAGS = {
    "txn-item/order-id": "(order|transaction|txn)(id|number|no)",
    "txn-item/order-datetime": "(order|ordered|transaction|txn|purchase|purchased)(at|date|datetime|time|timestamp)",
    "txn-item/product-id": "productid|sku",
    "txn-item/item-quantity": "(item)?(quantity|qty)",
    "txn-item/item-revenue": "(item|line|order)?(revenue|total|amount)",
    "txn-item/is-return": "isreturn",
    "txn-item/store-id": "storeid",
    "txn-item/currency": "currency(code)?",
}
_TYPES_OF_TAGS = {
    "birthdate": ("date",),
    "txn-item/order-datetime": ("date", "datetime"),
    "txn-item/item-quantity": NUMBER_KINDS,
    "txn-item/item-revenue": NUMBER_KINDS,
    "txn-item/is-return": ("boolean",),
}
"""Tags that are not here are for strings."""
_MONTH, _DAY, _LATE_DAY = "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])", r"(?:1[3-9]|2\d|3[01])"
# Dots mean that the day comes first. With other marks, only a day that could not be a month tells.
_DATES = {
    rf"20\d\d([-_.]?){_MONTH}\1{_DAY}": ("yyyy", "MM", "dd"),
    rf"{_DAY}(\.){_MONTH}\.20\d\d": ("dd", "MM", "yyyy"),
    rf"{_LATE_DAY}([-_]?){_MONTH}\1(?:20\d\d)": ("dd", "MM", "yyyy"),
    rf"{_MONTH}([-_.]?){_LATE_DAY}\1(?:20\d\d)": ("MM", "dd", "yyyy"),
}
_KEY_ENDINGS = ("id", "key", "uuid", "guid", "no", "nr", "num", "number", "line", "code", "ref", "sku")
_KEY_CANDIDATES = 6
_LINE_WORDS = {"line", "item", "product", "sku"}
# A file of changes repeats some of its keys. So do the lines of an order, but those must all be kept.
_DISTINCT_WHEN_UPDATED = 0.8


@dataclass(frozen=True)
class SampledColumn:
    """A column of a file's first rows, as text."""

    name: str
    """Its header as a valid name."""
    header: str
    source: pa.DataType
    """Its type in the file."""
    text: pl.Series

    @property
    def words(self) -> list[str]:
        return self.name.split("_")

    @property
    def filled(self) -> pl.Series:
        stripped = self.text.str.strip_chars()
        return stripped.filter(stripped != "")


def take_sample(stream: Iterable[Rows]) -> list[SampledColumn]:
    headers: dict[str, str] = {}
    sources: dict[str, pa.DataType] = {}
    frames, count = [], 0
    for rows in stream:
        keys = list(map(header_key, rows.batch.schema.names))
        for key, own in zip(keys, rows.batch.schema, strict=True):
            if keys.count(key) > 1:
                remedy = "Name all columns: --read header=false --read skip_rows=1 --read names=A,B,C"
                raise DataError(f"column {keys.index(key) + 1} has the same name as a later one", remedy)
            headers.setdefault(key, own.name)
            sources[key] = own.type if sources.get(key, own.type) == own.type else pa.string()
        frames.append(pl.DataFrame({key: as_text(each).values for key, each in zip(keys, rows.batch, strict=True)}))
        count += rows.batch.num_rows
        if count >= _SAMPLE_ROWS:
            break
    if not count:
        remedy = "Give a file that has some, or check it with `seamline read`."
        raise DataError("the file has no rows to learn from", remedy)
    frame = pl.concat(frames, how="diagonal")
    columns: dict[str, SampledColumn] = {}
    for key, header in headers.items():
        name = _as_name(header, "column")
        while name in columns:
            name += "_2"
        columns[name] = SampledColumn(name, header, sources[key], frame.get_column(key).rename("text"))
    # An API's reply would be drafted as one row, with all the real ones in a cell.
    for column in columns.values():
        if count == 1 and column.text.str.contains(r"^\[\s*\{").any():
            remedy = f"Say where they are, with `read.row_path`: they seem to be in `{column.header}`."
            raise DataError("the file wraps its rows in an object", remedy)
    return list(columns.values())


def _as_name(text: str, fallback: str) -> str:
    """`Prénom du client` and `PrenomDuClient` both give prenom_du_client."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", anyascii(text))
    words = re.findall("[a-z0-9]+", spaced.lower())
    return "_".join(words if words and words[0][0].isalpha() else [fallback, *words])


@dataclass
class Proposal:
    """A column's proposed settings, and the comments to write beside them."""

    settings: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    is_in_either_order: bool = False


def _propose_types(columns: Sequence[SampledColumn], today: date) -> dict[str, Proposal]:
    """A proposal for each column. Dates that could be in either order take the one that other columns prove."""
    proposals = {column.name: _propose_type(column, today) for column in columns}
    proven = {each.settings["format"] for each in proposals.values() if "format" in each.settings}
    for each in proposals.values():
        if each.is_in_either_order and len(proven) == 1:
            each.settings["format"] = min(proven)
            each.notes[-1] = "in the order of the file's other dates"
    return proposals


def _propose_type(column: SampledColumn, today: date) -> Proposal:
    if declared := _declared_type(column.source):
        return Proposal({"type": declared})
    is_null_word = column.filled.str.to_lowercase().is_in(_NULL_WORDS)
    values = column.filled.filter(~is_null_word)
    if values.is_empty():
        return Proposal({"type": "string"}, ["empty in the sample"])
    words = {*column.words, "number"} if "#" in column.header else set(column.words)
    for kind in _likely_types(words, values):
        if proposal := _fit(kind, values, today):
            if is_null_word.any():
                proposal.settings["nulls"] = sorted(column.filled.filter(is_null_word).unique())
            return proposal
    return Proposal({"type": "string"})


def _declared_type(source: pa.DataType) -> str | None:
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


def _likely_types(words: set[str], values: pl.Series) -> Iterator[str]:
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
    """The date order or decimal mark that the sample proves. A later, smaller file may not prove it again."""
    found = {finding for finding, rows in findings.rows.items() if rows}
    if kind.startswith("date") and len(order := found & {DAY_FIRST, MONTH_FIRST}) == 1:
        return {"format": "dd/MM/yyyy" if DAY_FIRST in order else "MM/dd/yyyy"}
    return {"decimal_mark": ","} if COMMA in found and POINT not in found else {}


def _propose_tags(columns: Sequence[SampledColumn], types: Mapping[str, str]) -> dict[str, str]:
    """A tag by column, for those that have one."""

    def suits(name: str, tag: str) -> bool:
        kind = types[name].partition("(")[0]
        if tag in _TYPES_OF_TAGS:
            return kind in _TYPES_OF_TAGS[tag]
        return tag in ("email", "phone") or kind not in ("date", "datetime", "boolean")

    texts = {column.name: column.filled for column in columns}
    person, order = (guess_tags(texts, names, texts.__getitem__, suits) for names in (USUAL_NAMES, _ORDER_TAGS))
    personal = set(person.values())
    if "email" not in personal and "birthdate" not in personal and not personal >= {"given-name", "surname"}:
        person = {}  # Shops and suppliers have names, addresses and phones too.
    if not {"txn-item/order-id", "txn-item/order-datetime"} <= set(order.values()):
        order = {}
    return person | order


def draft_feed(
    columns: Sequence[SampledColumn],
    file_name: str,
    name: str | None,
    courier: str,
    read: Mapping[str, Any],
    today: date,
) -> str:
    proposals = _propose_types(columns, today)
    tags = _propose_tags(columns, {name: each.settings["type"] for name, each in proposals.items()})
    for column_name, tag in tags.items():
        if tag not in _TYPES_OF_TAGS:
            proposals[column_name] = Proposal({"type": "string"})
        proposals[column_name].settings["tag"] = tag
    dated = (each for each in columns if proposals[each.name].settings["type"] in ("date", "datetime"))
    updated = next((each.name for each in dated if re.fullmatch(UPDATED_NAMES, "".join(each.words))), None)
    has_lines = any(_LINE_WORDS.intersection(column.words) and _is_named_like_a_key(column) for column in columns)
    key = _key(columns, _DISTINCT_WHEN_UPDATED if updated and not has_lines else 1)

    feed = CommentedMap(courier=courier, files=_pattern(file_name))
    if read:
        feed["read"] = _flow(read)
    if key:
        feed.update({"key": key[0] if len(key) == 1 else _flow(key)} | ({"updated": updated} if updated else {}))
        feed.yaml_add_eol_comment("a guess: of rows that share it, only one is kept", "key", 0)
    else:
        feed["load"] = "append"
        feed.yaml_add_eol_comment("no column looks like a key; set `key` to upsert or to stitch", "load", 0)
    feed["columns"] = _columns(columns, proposals, has_key=bool(key))
    stem = re.sub(r"\d{2,}", " ", file_name.partition(".")[0])
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.dump({"feeds": {name or _as_name(stem, "feed"): feed}}, text)
    return text.getvalue()


def _key(columns: Sequence[SampledColumn], distinct_share: float) -> list[str]:
    """The first column, or else pair, that is named like an id, is never empty, and tells the rows apart."""
    full = [column for column in columns if len(column.filled) == len(column.text)]
    named = [column for column in full if _is_named_like_a_key(column)][:_KEY_CANDIDATES]
    frame = pl.DataFrame({column.name: column.text for column in named})
    for size, share in ((1, distinct_share), (2, 1)):
        for names in map(list, combinations(frame.columns, size)):
            if frame.n_unique(names) >= share * frame.height:
                return names
    return []


def _is_named_like_a_key(column: SampledColumn) -> bool:
    is_shared = re.search("phone|mobile|zip|post|country|currency", column.name)
    return not is_shared and (column.words[-1] in _KEY_ENDINGS or column.header.strip().endswith(("#", "ID")))


def _pattern(file_name: str) -> str:
    """The name with a placeholder for its date, and wildcards for a time or a part's number."""
    for spelling, fields in _DATES.items():
        if match := re.search(rf"(?<!\d){spelling}", file_name):
            day = f"{{{{day|format:'{match[1].join(fields)}'}}}}"
            file_name = file_name[: match.start()] + day + file_name[match.end() :]
            break
    return re.sub(r"\d{2,}", "*", file_name)


def _columns(columns: Sequence[SampledColumn], proposals: Mapping[str, Proposal], *, has_key: bool) -> CommentedMap:
    section = CommentedMap()
    for column in columns:
        settings, notes = dict(proposals[column.name].settings), list(proposals[column.name].notes)
        if not has_key and "tag" in settings and is_profile_tag(settings["tag"]):
            notes.append(f"with a key, add `tag: {settings.pop('tag')}`")
        if header_key(column.name) != header_key(column.header):
            settings["header"] = column.header
        section[column.name] = _flow(settings) if len(settings) > 1 else settings["type"]
        if notes:
            section.yaml_add_eol_comment("; ".join(notes), column.name, 0)
    return section


def _flow(items: Mapping[str, Any] | Sequence[str]) -> Any:
    """A YAML node that is written on one line."""
    node = CommentedMap(items) if isinstance(items, Mapping) else CommentedSeq(items)
    node.fa.set_flow_style()
    return node
