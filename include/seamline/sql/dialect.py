"""Parses Spark SQL into a tree that prints back with the same meaning."""

import re
import sys
from collections.abc import Callable
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import ErrorLevel, ParseError, TokenError
from sqlglot.generators.spark import SparkGenerator
from sqlglot.parsers.spark import SparkParser

from seamline.errors import ConfigError

_KEYWORD_FUNCTIONS = ("CAST", "TRY_CAST", "EXTRACT", "OVERLAY", "POSITION", "SUBSTRING", "SUBSTR", "TRIM")
_UNIT_FUNCTIONS = ("timestampdiff", "timestampadd", "datediff", "date_diff", "dateadd", "date_add", "timediff")
_SELF_CONTAINED = (exp.Literal, exp.Column, exp.Var, exp.Anonymous, exp.Cast, exp.Case, exp.Paren)
_ESCAPE = r"(?s)\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[01][0-7]{2}|.)"
_ESCAPED = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": "\\%", "_": "\\_"}


class QueryError(ConfigError):
    """A mistake in a query's text."""

    def __init__(self, cause: str, remedy: str, at: exp.Expr | int = 1) -> None:
        super().__init__(cause, remedy)
        self.line = at if isinstance(at, int) else _line_of(at)


class Verbatim(Spark):
    """Spark SQL in which sqlglot knows almost no function. It translates those it knows, which can change answers."""

    class Tokenizer(Spark.Tokenizer):
        STRING_ESCAPES: ClassVar = ["\\", "'", '"']

    class Parser(SparkParser):
        FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {}
        FUNCTION_PARSERS: ClassVar = {name: SparkParser.FUNCTION_PARSERS[name] for name in _KEYWORD_FUNCTIONS}
        NO_PAREN_FUNCTION_PARSERS: ClassVar = {
            name: SparkParser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE")
        }
        ARRAY_CONSTRUCTORS: ClassVar[dict[str, Any]] = {}  # Or `list[0]` would be a list that holds 0.

    class Generator(SparkGenerator):
        TRANSFORMS: ClassVar = {kind: to for kind, to in SparkGenerator.TRANSFORMS.items() if kind is not exp.Select}

        def literal_sql(self, expression: exp.Literal) -> str:
            if not expression.is_string:
                return super().literal_sql(expression)
            return "'" + re.sub(r"['\\]", r"\\\g<0>", expression.name) + "'"


def parse(text: str) -> exp.Expr:
    """The one statement in `text`."""
    statements = [tree for tree in _statements(text) if tree and not isinstance(tree, exp.Semicolon)]
    if not statements:
        raise QueryError("there is no query here", "Write one SELECT.")
    if len(statements) > 1:
        raise QueryError("there is more than one statement", "Write one SELECT; use WITH for steps.", statements[1])
    tree = statements[0]
    for node in list(tree.walk()):
        if isinstance(node, exp.RawString):
            node.replace(exp.Literal.string(node.name))
        elif isinstance(node, exp.Literal) and node.is_string and "start" in node.meta:
            node.set("this", _unescape(text[node.meta["start"] : node.meta["end"] + 1], node.meta["line"]))
        elif function_name(node) in _UNIT_FUNCTIONS and len(node.expressions) == 3:
            node.expressions[0].replace(exp.var(node.expressions[0].name.upper()))
        elif isinstance(node, exp.Add) and isinstance(node.this, exp.Interval) and node.arg_key == "expression":
            node.replace(exp.Paren()).set("this", node)  # `INTERVAL 1 YEAR 2 MONTHS` is read as a sum.
    return tree


def render(tree: exp.Expr) -> str:
    return tree.sql(Verbatim, comments=False, normalize_functions=False, unsupported_level=ErrorLevel.IGNORE)


def template(text: str, **parts: exp.Expr) -> exp.Expr:
    """An expression in which each `:name` stands for a copy of that part."""
    tree = parse(text)
    for blank in list(tree.find_all(exp.Placeholder)):
        part = parts[blank.name].copy()
        is_whole = isinstance(part, _SELF_CONTAINED) or isinstance(blank.parent, exp.Anonymous | exp.Cast)
        blank.replace(part if is_whole else exp.Paren(this=part))
    return tree


def function_name(node: exp.Expr | None) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def _statements(text: str) -> list[exp.Expr | None]:
    try:
        return Verbatim().parse(text)
    except ParseError as error:
        found = error.errors[0] if error.errors else {}
        near = f" near `{found['highlight']}`" if found.get("highlight") else ""
        remedy = "Look for a missing or spare comma, bracket or keyword."
        raise QueryError(f"this is not valid Spark SQL{near}", remedy, found.get("line") or 1) from None
    except TokenError as error:
        opened = re.search(r"from (\d+):", str(error.__cause__))
        raise QueryError("a quote or a comment is never closed", "Close it.", int(opened[1]) if opened else 1) from None


def _unescape(quoted: str, line: int) -> str:
    """A string literal's value. Unlike sqlglot, Spark drops the backslash of an escape that it does not know."""

    def character(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2]
        if len(code) == 1:
            return _ESCAPED.get(code, code)
        number = int(code[1:], 16) if code[0] in "uU" else int(code, 8)
        if number > sys.maxunicode:
            raise QueryError(f"`{escape[0]}` is not a character", "For a backslash in text, write two.", line)
        return chr(number)

    return (
        re.sub(rf"{_ESCAPE}|{quoted[0]}({quoted[0]})", character, quoted[1:-1])
        .encode("utf-16", "surrogatepass")
        .decode("utf-16", "replace")
    )


def _line_of(node: exp.Expr | None) -> int:
    """The node's first line. Only names and literals know theirs, so a node without any takes its parent's."""
    while node:
        if lines := [each.meta["line"] for each in node.walk() if "line" in each.meta]:
            return int(min(lines))
        node = node.parent
    return 1
