"""Follows a column of any table back to the tagged columns that its values are taken from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from seamline.config.column_families import families
from seamline.sql.lineage import Lineage
from seamline.sql.query import find_cte
from seamline.sql.scopes import FromItem, Scopes, ancestors, lowered, star_of


class SourceColumn(NamedTuple):
    """A tagged column that another takes values from."""

    table: str
    column: str
    tags: tuple[str, ...]
    is_copy: bool
    """False if the values went through an expression, such as `trim(phone)`."""
    via: tuple[str, ...]
    """The tables that the values went through, from the one that was asked about back to this one, without it."""


def source_columns(lineage: Lineage, table: str, column: str) -> list[SourceColumn]:
    """The nearest tagged columns behind a table's column. A column that has tags itself is its own only source.

    An expression is taken from every column that it names. Filters and join conditions do not count. Nothing is found
    through PIVOT or UNPIVOT, nor from a `*` over those onwards.
    """
    return sorted(set(_sources(lineage, table, column.lower(), True, ())))


def feed_columns(lineage: Lineage, table: str, column: str, via: tuple[str, ...] = ()) -> set[tuple[str, str]]:
    """The feeds, and their columns in lower case, that a table's column is taken from."""
    if table in lineage.project.feeds:
        return {(table, column.lower())}
    if table in via or not (query := lineage.query(table)):
        return set()
    tracer = _Tracer(lineage.scopes(table, query))
    tracer.follow_output(query.tree, column.lower(), (), True)
    sources = ((lineage.names.get(source, source), name) for source, name, _ in tracer.found)
    return {found for source, name in sources for found in feed_columns(lineage, source, name, (*via, table))}


def _sources(lineage: Lineage, table: str, column: str, is_copy: bool, via: tuple[str, ...]) -> Iterator[SourceColumn]:
    tagged = lineage.tagged[table].tags if table in lineage.tagged else {}
    for name, tags in tagged.items():
        if name.lower() == column:
            yield SourceColumn(table, name, tags, is_copy, via)
            return
    if table in via:  # A cycle, which `seamline check` reports.
        return
    if table == "customer_360":
        for family in families(lineage.project):
            for source, name in family.chosen_from(column):
                yield from _sources(lineage, source, name.lower(), is_copy, (*via, table))
    elif table in lineage.project.consent_tables and column in ("address", "email", "phone"):
        yield SourceColumn(table, column, ("email", "phone"), is_copy, via)
    elif query := lineage.query(table):
        tracer = _Tracer(lineage.scopes(table, query))
        tracer.follow_output(query.tree, column, (), is_copy)
        for source, name, is_still_copy in tracer.found:
            yield from _sources(lineage, lineage.names.get(source, source), name, is_still_copy, (*via, table))


class _Tracer:
    """Follows a column of one query's result to the lake's tables. Names are in lower case."""

    def __init__(self, scopes: Scopes) -> None:
        self.found: set[tuple[str, str, bool]] = set()
        """Each table, its column, and whether that is copied as it is."""
        self._scopes = scopes
        self._visits: set[tuple[object, ...]] = set()

    def follow_output(self, query: exp.Expr, name: str, renamed: Sequence[str], is_copy: bool) -> None:
        """`renamed` has the names that an alias such as `t(a, b)` gives the query's columns."""
        if not self._is_first_visit(query, name, *renamed, is_copy):
            return
        branches = [(select, list(self._items(select))) for select in _branches(query)]
        names = [each.lower() for each in renamed or (each for each, _ in branches[0][1])]
        for select, items in branches:
            for its_name, (_, value) in zip(names, items, strict=False):
                if its_name == name:
                    self._follow_value(value, select, is_copy)

    def _is_first_visit(self, node: exp.Expr, *purpose: object) -> bool:
        """A query can name itself, as in WITH RECURSIVE, so nothing is followed twice."""
        visit = (id(node), *purpose)
        is_first = visit not in self._visits
        self._visits.add(visit)
        return is_first

    def _items(self, select: exp.Expr) -> Iterator[tuple[str, exp.Expr]]:
        """The name and the expression of each column, as far as the first `*` whose columns are unknown."""
        if not isinstance(select, exp.Select):
            return
        for item in select.expressions:
            if isinstance(item, exp.Aliases):
                yield from ((alias.name, item.this) for alias in item.aliases)
            elif not star_of(item):
                yield item.output_name, item.unalias()
            elif (columns := self._scopes.expand(item)) is not None:
                yield from ((column.name, column) for column in columns)
            else:
                return

    def _follow_value(self, value: exp.Expr, select: exp.Expr, is_copy: bool) -> None:
        while isinstance(value, exp.Paren):
            value = value.this
        for node in value.walk(prune=lambda node: isinstance(node, exp.Query | exp.Column)):
            if isinstance(node, exp.Column):
                self._follow_column(node, select, is_copy and node is value)
            elif isinstance(node, exp.Query):
                for branch in _branches(node):
                    for _, inner in self._items(branch):
                        self._follow_value(inner, branch, False)

    def _follow_column(self, column: exp.Column, select: exp.Expr, is_copy: bool) -> None:
        """A name is a column of the nearest SELECT's FROM that has it, or else an alias earlier in the same SELECT."""
        first, *rest = (part.name.lower() for part in column.parts)
        for scope in (node for node in (select, *ancestors(select)) if isinstance(node, exp.Select)):
            items = self._scopes.from_items(scope)
            if rest and (named := [item for item in items if item.alias.lower() == first]):
                self._follow_from(named[0], rest[0], scope, is_copy and len(rest) == 1)
                return
            # After JOIN … USING, two items have the name.
            if having := [item for item in items if first in lowered(item.columns or [])]:
                for item in having:
                    self._follow_from(item, first, scope, is_copy and not rest)
                return
            if first in lowered([item.alias for item in scope.expressions]):
                self.follow_output(scope, first, (), is_copy and not rest)
                return

    def _follow_from(self, item: FromItem, name: str, select: exp.Select, is_copy: bool) -> None:
        node = item.node
        if node.args.get("pivots"):
            return
        if isinstance(node, exp.Subquery):
            self.follow_output(node.this, name, node.alias_column_names, is_copy)
        elif not (isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier)):  # Such as explode(phones).
            if node.this and self._is_first_visit(node):
                self._follow_value(node.this, select, False)
        elif cte := find_cte(node):
            self.follow_output(cte.this, name, node.alias_column_names or cte.alias_column_names, is_copy)
        elif node.alias_column_names:
            stored = self._scopes.table_columns(node.name.lower()) or []
            pairs = zip(node.alias_column_names, stored, strict=False)
            self.found |= {(node.name.lower(), own.lower(), is_copy) for alias, own in pairs if alias.lower() == name}
        else:
            self.found.add((node.name.lower(), name, is_copy))


def _branches(query: exp.Expr) -> Iterator[exp.Expr]:
    """The SELECTs that give a query its rows, from left to right. EXCEPT and INTERSECT only take rows away."""
    pending = [query]
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Union):
            pending += [node.expression, node.this]
        elif isinstance(node, exp.SetOperation | exp.Subquery) and not node.args.get("pivots"):
            pending.append(node.this)
        else:
            yield node
