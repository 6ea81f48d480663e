"""Works out which columns each part of a query can see, without an engine. It says None rather than guess."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from sqlglot import exp

from seamline.config.base import suggest
from seamline.sql.query import QueryError, find_cte, function_name

Columns = list[str] | None
"""None if they cannot be told."""
_KEYWORDS = ("current_user", "session_user", "user", "grouping__id", "localtimestamp", "current_time", "all")


class FromItem(NamedTuple):
    """One item of a FROM clause."""

    node: exp.Expr
    alias: str
    columns: Columns
    hidden: list[str]
    """Internal columns: they can be named, but `*` leaves them out."""
    join: exp.Join | None

    def has(self, name: str) -> bool:
        return self.columns is None or name.lower() in lowered([*self.columns, *self.hidden])


class Scopes:
    """The columns in scope throughout a query, given those of each table of the lake, by its name in lower case."""

    def __init__(self, table_columns: Callable[[str], Columns]) -> None:
        self.table_columns = table_columns

    def outputs(self, query: exp.Expr) -> Columns:
        """The names of a query's columns."""
        while isinstance(query, exp.SetOperation | exp.Subquery) and not query.args.get("pivots"):
            query = query.this
        if not isinstance(query, exp.Select):
            return None
        names = []
        for item in query.expressions:
            if isinstance(item, exp.Aliases):
                names += [alias.name for alias in item.aliases]
            elif star_of(item) and (columns := self.expand(item)) is not None:
                names += [column.name for column in columns]
            elif isinstance(item, exp.Alias | exp.Column | exp.Dot) and not star_of(item):
                names.append(item.output_name)
            else:
                return None
        return names

    def from_items(self, select: exp.Select) -> list[FromItem]:
        first = select.args.get("from_")
        sources = [self._from_item(first.this)] if first else []
        sources += [self._from_item(join.this, join) for join in select.args.get("joins") or []]
        return sources + [self._from_item(lateral) for lateral in select.args.get("laterals") or []]

    def expand(self, item: exp.Expr) -> list[exp.Column] | None:
        """The columns that `*` or `alias.*` stands for."""
        select, star = item.parent_select, star_of(item)
        assert isinstance(select, exp.Select)
        assert star
        qualifier = item.text("table").lower()
        sources = [source for source in self.from_items(select) if qualifier in ("", source.alias.lower())]
        columns: list[exp.Column] = []
        for source in sources:
            if source.columns is None:
                return None
            own = [exp.column(name, source.alias or None, quoted=True) for name in source.columns]
            columns = _joined(columns, own, source.join) if source.join and not qualifier else columns + own
        left_out = {(column.table.lower(), column.name.lower()) for column in star.args.get("except_") or []}
        kept = [c for c in columns if not {("", c.name.lower()), (c.table.lower(), c.name.lower())} & left_out]
        return kept if sources else None

    def unknown_columns(self, tree: exp.Expr) -> Iterator[QueryError]:
        for column in tree.find_all(exp.Column):
            if not column.find_ancestor(exp.Pivot, exp.Hint) and (mistake := self._mistake(column)):
                yield mistake
        for join in tree.find_all(exp.Join):
            for name in join.args.get("using") or []:
                if not (source := self._from_item(join.this)).has(name.name):
                    yield _no_column(name.name, [source], name)

    def _mistake(self, column: exp.Column) -> QueryError | None:
        first, *rest = (part.name for part in column.parts)
        selects = [node for node in ancestors(column) if isinstance(node, exp.Select)]
        sources = [source for select in selects for source in self.from_items(select)]
        if not selects or any(source.has(first) for source in sources if source.columns is not None):
            return None
        if rest and (named := [source for source in sources if source.alias.lower() == first.lower()]):
            found = rest[0] == "*" or any(source.has(rest[0]) for source in named)
            return None if found else _no_column(rest[0], named, column)
        if any(source.columns is None for source in sources) or first.lower() in _other_names(column):
            return None
        if rest:
            remedy = suggest(first, (source.alias for source in sources))
            return QueryError(f"there is no table or alias named `{first}` here", remedy, column)
        return _no_column(first, sources, column)

    def _from_item(self, node: exp.Expr, join: exp.Join | None = None) -> FromItem:
        item = FromItem(node, node.alias_or_name, None, [], join)
        if node.args.get("pivots") or node.args.get("joins"):
            return item
        if node.alias_column_names:
            return item._replace(columns=node.alias_column_names)
        if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
            return item._replace(columns=self.outputs(node))
        if cte := find_cte(node):
            is_recursive = any(ancestor is cte for ancestor in ancestors(node))
            return item._replace(columns=cte.alias_column_names or (None if is_recursive else self.outputs(cte.this)))
        if (columns := self.table_columns(node.name.lower())) is None:
            return item
        hidden = [name for name in columns if name.startswith("_")]
        return item._replace(columns=[name for name in columns if name not in hidden], hidden=hidden)


def lowered(names: Iterable[str]) -> set[str]:
    return {name.lower() for name in names}


def star_of(item: exp.Expr) -> exp.Star | None:
    star = item.this if isinstance(item, exp.Column) else item
    return star if isinstance(star, exp.Star) else None


def nameless_items(query: exp.Expr) -> list[exp.Expr]:
    """The columns of a query's result that are expressions which nobody has named."""
    return list(filter(_is_nameless, query.selects)) if isinstance(query, exp.Query) else []


def _is_nameless(item: exp.Expr) -> bool:
    while isinstance(item, exp.Cast | exp.Paren):
        item = item.this
    names_itself = function_name(item).startswith(("explode", "posexplode", "inline", "stack", "json_tuple"))
    return not (isinstance(item, exp.Alias | exp.Aliases | exp.Column | exp.Dot) or star_of(item) or names_itself)


def _joined(left: list[exp.Column], right: list[exp.Column], join: exp.Join) -> list[exp.Column]:
    """The columns of a join. Those that USING or NATURAL matches come first, and only once."""
    if join.kind in ("SEMI", "ANTI"):
        return left
    shared = [name.name for name in join.args.get("using") or []]
    if join.method == "NATURAL":
        shared = [column.name for column in left if column.name.lower() in lowered([other.name for other in right])]
    rest = [column for column in left + right if column.name.lower() not in lowered(shared)]
    return [exp.column(name, quoted=True) for name in shared] + rest


def ancestors(node: exp.Expr) -> Iterator[exp.Expr]:
    while node.parent:
        node = node.parent
        yield node


def _other_names(column: exp.Column) -> set[str]:
    """What a bare name can mean besides a source's column: an alias, a lambda's argument or a keyword."""
    names = set(_KEYWORDS)
    path = list(ancestors(column))
    for node in path:
        if isinstance(node, exp.Lambda):
            names |= lowered([argument.name for argument in node.expressions])
        elif isinstance(node, exp.SetOperation) and column.find_ancestor(exp.Query) is node:
            names.add(column.name.lower())
        elif isinstance(node, exp.Select):
            own = next((item for item in node.expressions if item is column or any(item is up for up in path)), None)
            earlier = node.expressions[: own.index] if own else node.expressions
            names |= lowered([item.alias for item in earlier])
            names |= lowered([name.name for item in earlier if isinstance(item, exp.Aliases) for name in item.aliases])
        elif function_name(node) in ("window", "session_window"):
            names.add(column.name.lower())
    return names


def _no_column(name: str, sources: list[FromItem], at: exp.Expr) -> QueryError:
    where = " or ".join(f"`{alias}`" for alias in dict.fromkeys(source.alias for source in sources) if alias)
    known = [column for source in sources for column in source.columns or []]
    remedy = suggest(name, set(known)) if known else "Put text in quotes."
    return QueryError(f"there is no column named `{name}`" + (f" in {where}" if where else ""), remedy, at)
