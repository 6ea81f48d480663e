"""Follows the keys and tags of SQL tables back to the feeds that they are made from. It imports no data library.

A feed needs no tags of its own for erasure to reach it, if a tagged table's query says what its columns mean.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, product
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, build_scope

from seamline.config.project import Project, TaggedTable
from seamline.config.tags import is_profile_tag, split_tag
from seamline.privacy.column_names import party_of
from seamline.sql.lineage import Lineage
from seamline.sql.query import Verbatim, function_name, render, template

_ORDER_ID = "txn-item/order-id"
_CHOOSING = ("min", "max", "first", "last", "any_value", "first_value", "last_value", "max_by", "min_by", "mode")
"""Aggregates that return one of the values of their first argument."""
_ALTERNATIVES = ("coalesce", "nvl", "ifnull")
_MOST_ORIGINS = 64


class DerivedKey(NamedTuple):
    """A person's key that a query computes from a feed's row."""

    kind: str
    """As in the suppression list."""
    columns: tuple[str, ...]
    sql: str


class Parent(NamedTuple):
    """A join by which a feed's row belongs to a row of another feed, as a line does to its order."""

    columns: tuple[str, ...]
    feed: str
    key: tuple[str, ...]


@dataclass
class FeedMeaning:
    """What the queries of tagged tables say of one feed's columns."""

    owners: dict[str, str] = field(default_factory=dict)
    """The columns that are copied into a person's key, each with its tag."""
    derived: list[DerivedKey] = field(default_factory=list)
    parents: list[Parent] = field(default_factory=list)
    profiles: dict[str, dict[str, tuple[str, ...]]] = field(default_factory=dict)
    """By stitched SQL table and tagged column, the feed's columns that it is made from."""

    @property
    def has_key(self) -> bool:
        return bool(self.owners or self.derived or self.parents)

    def tagged(self, project: Project, base: str) -> tuple[str, ...]:
        """The feed's columns that go into a column with this tag."""
        found = (
            source
            for table, columns in self.profiles.items()
            for column, sources in columns.items()
            for source in sources
            if any(split_tag(tag).base == base for tag in project.tables[table].tags[column])
        )
        return tuple(dict.fromkeys(found))


class _Origin(NamedTuple):
    """An expression over one row of a feed, with the conditions that the row has passed on its way."""

    feed: str
    value: exp.Expr
    conditions: frozenset[exp.Expr] = frozenset()


def personal_tags(project: Project) -> set[str]:
    """The tags of people's keys. Only a key that a stitched table has can be a person's: `fk-store` is not."""
    tags = {tag for each in project.tagged_tables if each.is_stitched for own in each.tags.values() for tag in own}
    return {tag for tag in tags if split_tag(tag).base in ("fk", "loyalty-id")}


def feeds_with_keys(project: Project) -> set[str]:
    """The feeds whose own tags say whose their rows are."""
    personal, feeds = personal_tags(project), (each for each in project.tagged_tables if each.name in project.feeds)
    return {each.name for each in feeds if each.is_stitched or personal & set().union(*each.tags.values())}


_known: dict[str, dict[str, FeedMeaning]] = {}


def meanings(project: Project) -> dict[str, FeedMeaning]:
    """What the project's SQL says of each feed's columns."""
    tables = [each for each in project.tagged_tables if each.name in project.tables]
    if not tables:
        return {}
    texts = {name: path.read_bytes() for name, path in project.queries("domain").items()}
    key = repr((texts, project.tagged_tables, [(name, own.key, *own.columns) for name, own in project.feeds.items()]))
    if (found := _known.get(key)) is None:
        found = _Tracer(project).meanings(tables)
        _known.clear()
        _known[key] = found
    return found


class _Tracer:
    def __init__(self, project: Project) -> None:
        self._project, self._lineage = project, Lineage(project)
        self._scopes: dict[str, Scope | None] = {}
        self._following: set[tuple[int, str]] = set()

    def meanings(self, tables: list[TaggedTable]) -> dict[str, FeedMeaning]:
        found: defaultdict[str, FeedMeaning] = defaultdict(FeedMeaning)
        personal, keys = personal_tags(self._project), []
        for table in tables:
            for column, tags in table.tags.items():
                origins = self._of_table(table.name, column)
                keys += [(tag, each) for tag in personal.intersection(tags) for each in origins]
                if table.is_stitched and any(is_profile_tag(tag) or tag in personal for tag in tags):
                    for each in origins:
                        profile = found[each.feed].profiles.setdefault(table.name, {})
                        profile.setdefault(column, _columns_of(each.value))
            if table.is_stitched and table.key:
                keys += [(f"record {table.name}", each) for each in self._of_key(table)]
        for kind, origin in keys:
            self._add_key(found[origin.feed], kind, origin, keys)
        keyed = {name for name, meaning in found.items() if meaning.owners or meaning.derived}
        keyed |= feeds_with_keys(self._project)
        behind = {each for table in tables for each in (table.name, *self._lineage.upstream(table.name))}
        joins = {each for name in behind & self._lineage.files.keys() for each in self._joins(name, personal)}
        # A row that says whose it is belongs to no other, and one that is nobody's, like a shop's, passes nothing on.
        while fresh := sorted(each for each in joins if each[0] not in keyed and each[1].feed in keyed):
            for feed, parent in fresh:
                found[feed].parents.append(parent)
                keyed.add(feed)
        return dict(found)

    def _add_key(self, meaning: FeedMeaning, kind: str, origin: _Origin, keys: list[tuple[str, _Origin]]) -> None:
        value, columns = origin.value, _columns_of(origin.value)
        if any(map(party_of, columns)):
            return
        # One column may hold the ids of two systems, which only a WHERE tells apart.
        is_ambiguous = any(
            (other.feed, _columns_of(other.value)) == (origin.feed, columns)
            and other.conditions != origin.conditions
            and other_kind.startswith("record ") == kind.startswith("record ")
            and (other_kind, other.value) != (kind, value)
            for other_kind, other in keys
        )
        if is_ambiguous and origin.conditions:
            conditions = exp.and_(*sorted(origin.conditions, key=render))
            value = template("CASE WHEN :conditions THEN :value END", conditions=conditions, value=value)
        if isinstance(value, exp.Column) and not kind.startswith("record "):
            meaning.owners.setdefault(value.name, kind)
        elif (derived := DerivedKey(kind, _columns_of(value), render(value))) not in meaning.derived:
            meaning.derived.append(derived)

    def _of_key(self, table: TaggedTable) -> list[_Origin]:
        """The origins of a table's record key. One of several columns is a JSON array."""
        if not (scope := self._scope(table.name)):
            return []
        if len(table.key) == 1:
            return self._of_output(scope, table.key[0].lower())
        found: list[_Origin] = []
        for branch, items in _branches(scope):
            if all(name.lower() in items for name in table.key):
                texts = [template("CAST(:x AS STRING)", x=items[name.lower()]) for name in table.key]
                key = exp.Anonymous(this="to_json", expressions=[exp.Anonymous(this="array", expressions=texts)])
                found += self._filtered(self._of_value(key, branch), branch)
        return found

    def _scope(self, table: str) -> Scope | None:
        """A SQL table's query, with every name resolved; None if that cannot be done."""
        if table not in self._scopes:
            self._scopes[table] = None
            if query := self._lineage.query(table):
                read = {name: self._lineage.columns(self._lineage.names.get(name, "")) for name in query.tables}
                schema = {name: dict.fromkeys(columns, "string") for name, columns in read.items() if columns}
                with suppress(SqlglotError):
                    tree = qualify(query.tree.copy(), Verbatim, schema=dict(schema), validate_qualify_columns=False)
                    self._scopes[table] = build_scope(tree)
        return self._scopes[table]

    def _of_table(self, table: str, column: str) -> list[_Origin]:
        if feed := self._project.feeds.get(table):
            names = (name for name in feed.columns if name.lower() == column.lower())
            return [_Origin(table, exp.column(name, quoted=True)) for name in names]
        return self._of_output(scope, column.lower()) if (scope := self._scope(table)) else []

    def _of_output(self, scope: Scope, name: str) -> list[_Origin]:
        if (visit := (id(scope.expression), name)) in self._following:  # WITH RECURSIVE, or a cycle of tables.
            return []
        self._following.add(visit)
        found: list[_Origin] = []
        for branch, items in _branches(scope):
            if name in items:
                found += self._filtered(self._of_value(items[name], branch), branch)
        self._following.remove(visit)
        return found

    def _filtered(self, origins: list[_Origin], scope: Scope) -> Iterator[_Origin]:
        conditions = [each for part in _conjuncts(scope, "where") for each in self._of_value(part, scope)]
        for origin in origins:
            own = {each.value for each in conditions if each.feed == origin.feed}
            yield origin._replace(conditions=origin.conditions | own)

    def _of_value(self, value: exp.Expr, scope: Scope) -> list[_Origin]:
        """The expression in terms of each feed that can give it all of its columns."""
        value = value.unnest().transform(_without_choosing)
        if isinstance(value, exp.Column):
            source = scope.sources.get(value.table)
            if isinstance(source, Scope):
                return self._of_output(source, value.name.lower())
            table = self._lineage.names.get(source.name.lower()) if isinstance(source, exp.Table) else None
            return self._of_table(table, value.name) if table else []
        columns = list(dict.fromkeys(value.find_all(exp.Column)))
        if not columns or value.find(exp.Query, exp.Window):
            return []
        if len({column.table for column in columns}) > 1:
            options = value.expressions if function_name(value) in _ALTERNATIVES else []
            return [origin for option in options for origin in self._of_value(option, scope)]
        found = []
        for choice in islice(product(*(self._of_value(column, scope) for column in columns)), _MOST_ORIGINS):
            if len({(each.feed, each.conditions) for each in choice}) == 1:
                found.append(choice[0]._replace(value=_substituted(value, dict(zip(columns, choice, strict=True)))))
        return found

    def _joins(self, table: str, personal: set[str]) -> Iterator[tuple[str, Parent]]:
        """Each feed that the query joins to a key of another feed, with that join."""
        for scope in root.traverse() if (root := self._scope(table)) else ():
            equal: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
            for part in (*_conjuncts(scope, "joins"), *_conjuncts(scope, "where")):
                sides = (part.this, part.expression) if isinstance(part, exp.EQ | exp.NullSafeEQ) else ()
                for one, other in product(*(self._of_value(side, scope) for side in sides)) if sides else ():
                    own, theirs = _columns_of(one.value), _columns_of(other.value)
                    if one.feed != other.feed and len(own) == len(theirs) == 1:
                        equal[one.feed, other.feed][theirs[0]] = own[0]
                        equal[other.feed, one.feed][own[0]] = theirs[0]
            for (child, name), columns in equal.items():
                feed = self._project.feeds[name]
                tagged = ((each,) for each, own in feed.columns.items() if {*personal, _ORDER_ID} & set(own.tag))
                for key in dict.fromkeys((feed.key, *tagged)):
                    if key and all(each in columns and not party_of(columns[each]) for each in key):
                        yield child, Parent(tuple(columns[each] for each in key), name, key)


def _branches(scope: Scope, names: list[str] | None = None) -> Iterator[tuple[Scope, dict[str, exp.Expr]]]:
    """The SELECTs that give a query its rows, each with its expressions by the query's names for them."""
    query = scope.expression
    if not isinstance(query, exp.Query):
        return
    names = names or [name.lower() for name in scope.outer_columns or query.named_selects]
    if isinstance(query, exp.Select):
        yield scope, {name: item.unalias() for name, item in zip(names, query.selects, strict=False)}
    for branch in scope.set_operation_scopes[: 2 if isinstance(query, exp.Union) else 1]:
        yield from _branches(branch, names)


def _conjuncts(scope: Scope, clause: str) -> Iterator[exp.Expr]:
    """The conditions that must all hold in a SELECT's `where`, or in its `joins`."""
    held = scope.expression.args.get(clause)
    conditions = [join.args.get("on") for join in held] if isinstance(held, list) else [held and held.this]
    for condition in (each.unnest() for each in conditions if each):
        yield from condition.flatten() if isinstance(condition, exp.And) else [condition]


def _without_choosing(node: exp.Expr) -> exp.Expr:
    call = node.this if isinstance(node, exp.Window) else node
    call = call.this if isinstance(call, exp.IgnoreNulls) else call
    chosen: exp.Expr = call.expressions[0] if function_name(call) in _CHOOSING and call.expressions else node
    return chosen


def _substituted(value: exp.Expr, origins: dict[exp.Column, _Origin]) -> exp.Expr:
    def inner(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        own = origins[node].value
        return own.copy() if isinstance(own, exp.Column) else exp.paren(own)

    return value.transform(inner)


def _columns_of(value: exp.Expr) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column.name for column in value.find_all(exp.Column, bfs=False)))
