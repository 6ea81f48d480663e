"""Asks the engine for the types of a query's parts. It plans them, and reads no rows."""

from collections.abc import Callable

from sqlglot import exp

from seamline.sql.query import visible_ctes

Fields = list[tuple[str, str]]
"""Each column's name and its type, as Spark writes it."""
Analyse = Callable[[exp.Expr], Fields | None]
_STAND_IN = "stand_in"


class Probe:
    def __init__(self, analyse: Analyse) -> None:
        self._analyse = analyse

    def type_of(self, node: exp.Expr) -> str:
        """The expression's type. It is empty if that cannot be planned apart from its query, as inside a lambda."""
        if node.is_string:
            return "string"
        if node.is_int and len(node.name) < 10:
            return "int"
        select = exp.Select(expressions=[node.copy()])
        if home := node.parent_select:
            for clause in ("from_", "joins", "laterals", "windows"):
                select.set(clause, _sources_before(node, home.args.get(clause)))
        fields = self._plan(select.copy(), node)
        if fields is None and (columns := list(node.find_all(exp.Column))):  # It may mix aggregates with group keys.
            fields = self._plan(select.group_by(*(column.copy() for column in set(columns))), node)
        return fields[0][1] if fields else ""

    def fields_of(self, query: exp.Expr) -> Fields | None:
        return self._plan(query.copy(), query)

    def _plan(self, query: exp.Expr, place: exp.Expr) -> Fields | None:
        named = {table.name.lower() for table in query.find_all(exp.Table)}
        nearest = {cte.alias.lower(): cte for cte in reversed(list(visible_ctes(place))) if cte.alias.lower() in named}
        if not nearest:
            return self._analyse(query)
        outer = exp.select("*").from_(exp.Subquery(this=query), copy=False)
        outer.set("with_", exp.With(expressions=[self._stand_in(cte).copy() for cte in nearest.values()]))
        return self._analyse(outer)

    def _stand_in(self, cte: exp.CTE) -> exp.CTE:
        """A WITH entry of the same types and no work, so that a late step is as quick to plan as an early one."""
        if _STAND_IN not in cte.meta:
            fields = self.fields_of(cte.this) or [("_unknown", "void")]
            items = [exp.alias_(exp.var(f"CAST(NULL AS {kind})"), name, quoted=True) for name, kind in fields]
            cte.meta[_STAND_IN] = exp.CTE(this=exp.Select(expressions=items), alias=cte.args["alias"].copy())
        stand_in: exp.CTE = cte.meta[_STAND_IN]
        return stand_in


def _sources_before(node: exp.Expr, clause: exp.Expr | list[exp.Expr] | None) -> exp.Expr | list[exp.Expr] | None:
    """A copy of the clause without the parts that are yet to be rewritten: the node's own join condition and after."""
    if not isinstance(clause, list):
        return clause.copy() if clause else None
    own = node.find_ancestor(exp.Join, exp.Lateral, exp.Select)
    copies: list[exp.Expr] = []
    for item in clause:
        if item is own:
            return [*copies, exp.Join(this=item.this.copy(), kind="CROSS")] if isinstance(item, exp.Join) else copies
        copies.append(item.copy())
    return copies
