"""Spells out GROUP BY and ORDER BY for the embedded engine."""

from collections.abc import Container

from sqlglot import exp
from sqlglot.dialects.spark import Spark

from seamline.sql.dialect import QueryError, function_name, render
from seamline.sql.query import PERSON_ID
from seamline.sql.scopes import star_of

_OTHER_AGGREGATES = ("mean", "std", "every", "some", "any", "try_sum", "try_avg", "listagg", "string_agg", "percentile")


def expand_all(select: exp.Select) -> None:
    """List the keys of GROUP BY ALL and ORDER BY ALL."""
    group, order = select.args.get("group"), select.args.get("order")
    if group and (group.args.get("all") or [_is_all(key) for key in group.expressions] == [True]):
        keys = [item.unalias() for item in select.expressions if item.find(exp.Column) and not _aggregates(item)]
        select.set("group", exp.Group(expressions=[key.copy() for key in keys]) if keys else None)
    if order and _is_by_all(order):
        if any(map(star_of, select.expressions)):
            raise QueryError("ORDER BY ALL cannot tell which columns `*` has", "Name the columns to order by.", order)
        direction = order.expressions[0].args
        positions = (exp.Literal.number(item.index + 1) for item in select.expressions)
        order.set("expressions", [exp.Ordered(**{**direction, "this": position}) for position in positions])


def order_by_position(select: exp.Select) -> None:
    """Order by a selected call's position: the engine loses track of an aggregate that is in both clauses."""
    items = [item.unalias() for item in select.expressions]
    if (order := select.args.get("order")) and not any(map(star_of, items)):
        for key in (ordered.this for ordered in order.expressions):
            if key in items and key.find(exp.Anonymous):
                key.replace(exp.Literal.number(items.index(key) + 1))


def select_sort_keys(select: exp.Select) -> exp.Select | None:
    """The engine orders by an aggregate only if it is selected: so select it, and drop it again outside."""
    order, items = select.args.get("order"), select.expressions
    if not order or any(map(star_of, items)) or not any(_aggregates(ordered.this) for ordered in order.expressions):
        return None
    inner = select.copy()
    clauses = {name: inner.args.pop(name, None) for name in ("with_", "order", "limit", "offset")}
    names = [item.alias_or_name.lower() for item in items]
    for key in [ordered.this for ordered in clauses["order"].expressions if not ordered.this.is_int]:
        if isinstance(key, exp.Column) and not key.table and key.name.lower() in names:
            key.replace(exp.Literal.number(names.index(key.name.lower()) + 1))
        else:
            key.replace(exp.column(f"_{len(inner.expressions)}"))
            inner.append("expressions", key.as_(f"_key{len(inner.expressions)}"))
    numbers = [exp.to_identifier(f"_{number}") for number in range(len(inner.expressions))]
    kept = [exp.column(f"_{n}").as_(item.output_name or render(item), quoted=True) for n, item in enumerate(items)]
    source = exp.Subquery(this=inner, alias=exp.TableAlias(this=exp.to_identifier("_sorted"), columns=numbers))
    return exp.Select(expressions=kept, from_=exp.From(this=source), **clauses)


def break_ties(query: exp.Expr, names: list[str], as_text: Container[str] = ()) -> exp.Query:
    """The query with its rows in an order that only their values decide: by its own ORDER BY, then by every column."""
    query = query.unnest() if not query.args.get("order") and not query.args.get("limit") else query
    if not isinstance(query, exp.Query):
        query = exp.select("*").from_(query, copy=False)
    if (order := query.args.get("order")) and _is_by_all(order):
        return query
    # These only place rows among files, and cannot go with ORDER BY.
    query.set("distribute", None)
    query.set("cluster", None)
    if sort := query.args.pop("sort", None):
        query = query.order_by(*sort.expressions, copy=False)
    # A person's id differs from lake to lake, so it decides last.
    positions = sorted(range(len(names)), key=lambda position: names[position].lower() == PERSON_ID)
    texts = (exp.cast(exp.column(name, quoted=True), "string") for name in names)
    keys = [text if text.this.name in as_text else str(number) for number, text in enumerate(texts, 1)]
    return query.order_by(*(keys[position] for position in positions), dialect=Spark, copy=False)


def _is_by_all(order: exp.Order) -> bool:
    return [_is_all(key.this) for key in order.expressions] == [True]


def _is_all(key: exp.Expr) -> bool:
    return isinstance(key, exp.Var | exp.Column) and render(key).lower() == "all"


def _aggregates(item: exp.Expr) -> bool:
    calls = (node for node in item.walk(prune=lambda node: isinstance(node, exp.Query)) if function_name(node))
    return any(function_name(call) in _OTHER_AGGREGATES or _is_known_aggregate(call) for call in calls)


def _is_known_aggregate(call: exp.Expr) -> bool:
    return isinstance(Spark().parse(render(call))[0], exp.AggFunc | exp.IgnoreNulls)
