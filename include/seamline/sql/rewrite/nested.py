"""Writes arrays, maps and structs as Spark does, as text or as JSON.

The engine writes NULL in capitals, and in JSON gives a second six places and turns a decimal into a double.
"""

import json
import re

from sqlglot import exp
from sqlglot.errors import SqlglotError

from seamline.sql.dialect import QueryError, Verbatim, render, template

_TYPE = exp.DataType.Type
_JSON_TIME = exp.Literal.string("yyyy-MM-dd'T'HH:mm:ss.SSSXXX")


def is_nested(kind: str) -> bool:
    return kind.startswith(("array<", "map<", "struct<"))


def as_text(value: exp.Expr, kind: str) -> exp.Expr:
    return template(_text(":a", _parse(kind, value)), a=value)


def as_json(value: exp.Expr, kind: str) -> exp.Expr | None:
    """The value as Spark's `to_json` writes it; None if the engine's own does the same."""
    if not is_nested(kind) or not re.search(r"[<:,](decimal\(|timestamp[,>])", kind):
        return None
    return template(_json(":a", _parse(kind, value)), a=value)


def _parse(kind: str, value: exp.Expr) -> exp.DataType:
    try:
        return exp.DataType.build(re.sub(r"(?<=[<,])([^<>,:]+):", r"`\1`:", kind), dialect=Verbatim)
    except SqlglotError:
        cause = "the embedded engine cannot write a struct with such field names as text"
        raise QueryError(cause, "Name its fields with letters, digits and underscores.", value) from None


def _text(value: str, kind: exp.DataType) -> str:
    def shown(part: str, its_kind: exp.DataType) -> str:
        return f"coalesce({_text(part, its_kind)}, 'null')"

    item, inner = f"_item{kind.depth}", kind.expressions
    if kind.this == _TYPE.ARRAY:
        return _joined("[]", ", ", f"transform({value}, {item} -> {shown(item, inner[0])})")
    if kind.this == _TYPE.MAP:
        entry = f"{shown(f'{item}.key', inner[0])} || ' -> ' || {shown(f'{item}.value', inner[1])}"
        return _joined("{}", ", ", f"transform(map_entries({value}), {item} -> {entry})")
    if kind.this == _TYPE.STRUCT:
        return _fields(value, ", ", [shown(_field(value, field), field.kind) for field in inner])
    return _only_item(value, f"CAST(array({value}) AS STRING)")


def _json(value: str, kind: exp.DataType) -> str:
    def shown(part: str, its_kind: exp.DataType) -> str:
        return f"coalesce({_json(part, its_kind)}, 'null')"

    item, inner = f"_item{kind.depth}", kind.expressions
    if kind.this == _TYPE.ARRAY:
        return _joined("[]", ",", f"transform({value}, {item} -> {shown(item, inner[0])})")
    if kind.this == _TYPE.MAP:
        key = _json(f"CAST({item}.key AS STRING)", exp.DataType.build("text"))
        entry = f"{key} || ':' || {shown(f'{item}.value', inner[1])}"
        return _joined("{}", ",", f"transform(map_entries({value}), {item} -> {entry})")
    if kind.this == _TYPE.STRUCT:
        return _fields(value, ",", [f"{_label(each)} || {_json(_field(value, each), each.kind)}" for each in inner])
    if kind.this == _TYPE.DECIMAL:
        return f"CAST({value} AS STRING)"
    return _only_item(value, f"to_json(array({value}), map('timestampFormat', {render(_JSON_TIME)}))")


def _field(struct: str, field: exp.ColumnDef) -> str:
    return f"({struct}).{render(field.this)}"


def _label(field: exp.ColumnDef) -> str:
    return render(exp.Literal.string(json.dumps(field.name, ensure_ascii=False) + ":"))


def _fields(struct: str, separator: str, texts: list[str]) -> str:
    """A struct's texts in braces, leaving out those that are NULL."""
    return f"CASE WHEN {struct} IS NOT NULL THEN '{{' || concat_ws('{separator}', {', '.join(texts)}) || '}}' END"


def _joined(brackets: str, separator: str, texts: str) -> str:
    return f"('{brackets[0]}' || array_join({texts}, '{separator}') || '{brackets[1]}')"


def _only_item(value: str, array_text: str) -> str:
    """The text of a one-item array without its brackets. The engine writes a plain value rightly only there."""
    return f"CASE WHEN {value} IS NOT NULL THEN regexp_extract({array_text}, '(?s)^.(.*).$', 1) END"
