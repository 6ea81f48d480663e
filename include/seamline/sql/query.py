"""A query as its author wrote it: what it reads, and whether it may run."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

from sqlglot import exp

from seamline.sql.dialect import QueryError, function_name, parse

PERSON_ID = "person_id"
_CLOCKS = {
    **dict.fromkeys(("current_date", "curdate"), "date"),
    **dict.fromkeys(("current_timestamp", "now"), "timestamp"),
    "localtimestamp": "timestamp_ntz",
    "unix_timestamp": "bigint",
}
_GENERATORS = ("range", "explode", "explode_outer", "posexplode", "posexplode_outer", "inline", "inline_outer", "stack")
_ESCAPES = ("reflect", "try_reflect", "java_method", "identifier")


class Query:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tree = parse(text)
        if not isinstance(self.tree, exp.Query | exp.Values) or self.tree.find(exp.DML, exp.DDL, exp.Into):
            remedy = "Write a SELECT. To make a table, save the SELECT as sql/database/NAME.sql."
            raise QueryError("only a query that reads is allowed", remedy, self.tree)
        self._refuse_outside_reads()

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(path.read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise QueryError("this is not UTF-8 text", "Save it as UTF-8.") from None
        except OSError as error:
            raise QueryError(f"this cannot be read ({error.strerror})", "Make it a readable file.") from None

    @cached_property
    def tables(self) -> dict[str, exp.Table]:
        """Where it first names each table of the lake, by the name in lower case."""
        return {table.name.lower(): table for table in reversed(list(lake_tables(self.tree)))}

    @cached_property
    def names(self) -> set[str]:
        return {identifier.name.lower() for identifier in self.tree.find_all(exp.Identifier)}

    @cached_property
    def uses_every_column(self) -> bool:
        """Whether it may read columns that it does not name."""
        return any(
            _is_every_column(node)
            or isinstance(node, exp.Pivot)
            or (isinstance(node, exp.Join) and node.method == "NATURAL")
            or (isinstance(node, exp.Table) and node.alias_column_names)
            for node in self.tree.walk()
        )

    @property
    def uses_day(self) -> bool:
        return any(clock_type(node) for node in self.tree.walk())

    def wants_person_id(self, table: str) -> bool:
        """Whether it could see a `person_id` added to the table."""
        if PERSON_ID not in self.names and not any(map(_is_every_column, self.tree.walk())):
            return False
        uses = (use for use in lake_tables(self.tree) if use.name.lower() == table.lower())
        return not all(_finds_people_itself(use) for use in uses)

    def _refuse_outside_reads(self) -> None:
        for node in self.tree.walk():
            if function_name(node) in _ESCAPES:
                raise QueryError(f"`{node.name}` is not allowed", "Name tables and functions directly.", node)
            if not isinstance(node, exp.Table):
                continue
            if node.db or not (isinstance(node.this, exp.Identifier) or function_name(node.this) in _GENERATORS):
                remedy = "Name a table of the lake, with no prefix. To use a file, load it as a feed."
                raise QueryError("a query reads only the project's tables", remedy, node)
            if node.args.get("version") or node.args.get("when"):
                raise QueryError("a query reads only a table's current version", "Remove `AS OF`.", node)


def clock_type(node: exp.Expr) -> str | None:
    """The type of the current time that the node asks for, if it does."""
    if isinstance(node, exp.CurrentDate | exp.CurrentTimestamp):
        return "date" if isinstance(node, exp.CurrentDate) else "timestamp"
    if isinstance(node, exp.Localtimestamp):
        return "timestamp_ntz"
    return None if node.args.get("expressions") else _CLOCKS.get(function_name(node))


def lake_tables(tree: exp.Expr) -> Iterator[exp.Table]:
    for table in tree.find_all(exp.Table, bfs=False):
        if isinstance(table.this, exp.Identifier) and not find_cte(table):
            yield table


def visible_ctes(node: exp.Expr) -> Iterator[exp.CTE]:
    """The WITH entries that can be named at this node, nearest first."""
    while parent := node.parent:
        if isinstance(parent, exp.With):
            yield from reversed(parent.expressions[: (node.index or 0) + bool(parent.recursive)])
        elif isinstance(parent, exp.Query) and not isinstance(node, exp.With):
            yield from reversed(parent.ctes)
        node = parent


def find_cte(table: exp.Table) -> exp.CTE | None:
    return next((cte for cte in visible_ctes(table) if cte.alias.lower() == table.name.lower()), None)


def _is_every_column(node: exp.Expr) -> bool:
    return isinstance(node, exp.Star) and function_name(node.parent) != "count"


def _finds_people_itself(table: exp.Table) -> bool:
    """Whether the table's SELECT gets `person_id` by joining `identities` itself. A second would be ambiguous."""
    select = table.parent_select
    if not select:
        return False
    beside = {other.name.lower() for other in lake_tables(select) if other.parent_select is select}
    named = any(
        (column.table.lower(), column.name.lower()) == (table.alias_or_name.lower(), PERSON_ID)
        for column in select.find_all(exp.Column)
    )
    joined_on = {name.name.lower() for join in select.args.get("joins") or [] for name in join.args.get("using") or []}
    return bool(beside & {"identities", "person_keys"}) and not named and PERSON_ID not in joined_on
