"""Runs queries over a snapshot of the lake. What differs by engine is in `on_sail` and `on_cluster`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from datetime import datetime
from secrets import token_hex
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
from sqlglot import exp

from seamline.config.base import suggest
from seamline.engine import EmbeddedEngine, Engine
from seamline.errors import ConfigError, DataError, SeamlineError
from seamline.lake import Change, Table
from seamline.sql.dialect import render
from seamline.sql.query import PERSON_ID, Query, find_cte
from seamline.sql.rewrite.ordering import break_ties
from seamline.sql.scopes import Scopes, lowered
from seamline.sql.snapshot import Snapshot

if TYPE_CHECKING:
    from seamline.engine.spark.client import DataFrame, SparkSession


class Result(NamedTuple):
    schema: pa.Schema
    rows: Iterable[pa.Table]
    """Computed as they are read."""


class View(NamedTuple):
    name: str
    columns: list[str]


def open_session(snapshot: Snapshot, now: datetime, engine: Engine) -> "Session":
    """The engine starts with the first query, so a step that has nothing to build never loads it."""
    if isinstance(engine, EmbeddedEngine):
        from seamline.sql.on_sail import SailSession

        return SailSession(snapshot, now)
    from seamline.sql.on_cluster import ClusterSession

    return ClusterSession(snapshot, now, engine)


class Session(ABC):
    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self._snapshot = snapshot
        self._now = now

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def write(self, frame: "DataFrame", table: Table, change: Change) -> None:
        """Add a planned query's rows to a change of the table."""

    @abstractmethod
    def _start(self) -> "SparkSession": ...

    @abstractmethod
    def _read(self, table: str, columns: list[str], query: Query, *, add_person_id: bool) -> "DataFrame":
        """At least those of the columns that the query can use."""

    @abstractmethod
    def _rewrite(self, query: Query, scopes: Scopes, views: dict[str, View]) -> exp.Expr: ...

    @abstractmethod
    def _fetch(self, frame: "DataFrame") -> Iterator[pa.Table]: ...

    @abstractmethod
    def _refusal(self, error: Exception) -> SeamlineError:
        """Ours for an error in planning."""

    def run(self, query: Query) -> Result:
        schema, frame = self.plan(query)
        return Result(schema, self._fetch(frame))

    def plan(self, query: Query, *, after_stitch: bool = True, ordered: bool = False) -> tuple[pa.Schema, "DataFrame"]:
        """If `ordered`, the same rows always come in the same order."""
        from seamline.engine.spark.client import PySparkException, arrow_schema

        views = {name: self._view(self._table(name), query, after_stitch) for name in query.tables}
        scopes = Scopes(lambda name: views[name].columns)
        for mistake in scopes.unknown_columns(query.tree):
            raise mistake
        try:
            tree = self._rewrite(query, scopes, views)
            frame = self._frame(self._prepare(tree.copy(), views))
            if "map<void," in frame.schema.simpleString():
                raise ConfigError("an empty map has no type", "Give it one, as in CAST(map() AS map<string, string>).")
            schema = arrow_schema(frame.schema)
            if ordered:
                frame = self._frame(self._prepare(self._in_order(tree, schema), views))
                schema = arrow_schema(frame.schema)
        except PySparkException as error:
            raise self._refusal(error) from None
        return schema, frame

    def _in_order(self, tree: exp.Expr, schema: pa.Schema) -> exp.Expr:
        return break_ties(tree, schema.names)

    def _frame(self, text: str) -> "DataFrame":
        """Unlike `spark.sql`, this sends nothing until the schema or the rows are asked for, and runs no command."""
        from pyspark.sql.connect.plan import SQL

        from seamline.engine.spark.client import DataFrame

        return DataFrame(SQL(text), self._start())

    def _prepare(self, tree: exp.Expr, views: dict[str, View]) -> str:
        """The text to give the engine, which may tell table names apart by case, and knows ours by their views."""
        for table in list(tree.find_all(exp.Table)):
            if isinstance(table.this, exp.Identifier):
                if not table.alias and not table.args.get("pivots"):
                    table.set("alias", exp.TableAlias(this=exp.to_identifier(table.name, quoted=True)))
                name = table.name.lower()
                table.this.set("this", name if find_cte(table) else views[name].name)
        for cte in tree.find_all(exp.CTE):
            cte.args["alias"].this.set("this", cte.alias.lower())
        return render(tree)

    def _table(self, lower_name: str) -> str:
        names = self._snapshot.lineage.names
        if lower_name not in names:
            raise ConfigError(f"there is no table named `{lower_name}`", suggest(lower_name, names.values()))
        if not self._snapshot[names[lower_name]].exists:
            raise DataError(f"the table `{names[lower_name]}` has not been made yet", "Make it with `seamline run`.")
        return names[lower_name]

    def _view(self, table: str, query: Query, after_stitch: bool) -> View:
        """The table as this query sees it: with `person_id` and internal columns only if it asks for them."""
        schema = self._snapshot[table].schema
        is_linked = after_stitch and self._snapshot.lineage.person_source(table) is not None
        add_person_id = is_linked and PERSON_ID not in lowered(schema.names) and query.wants_person_id(table)
        shown = [name for name in schema.names if not name.startswith("_") or name.lower() in query.names]
        view = View(f"_lake_{token_hex(8)}", shown + [PERSON_ID] * add_person_id)
        self._register(view.name, self._read(table, view.columns, query, add_person_id=add_person_id))
        return view

    def _register(self, name: str, frame: "DataFrame") -> None:
        frame.createTempView(name)
