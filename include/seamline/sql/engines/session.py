"""Runs queries over a snapshot of the lake. What differs by engine is in `sail` and `cluster`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime
from secrets import token_hex
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql.connect.plan import SQL
from pyspark.sql.pandas.types import from_arrow_type
from sqlglot import exp

from seamline.config.base import suggest
from seamline.engine.spark.client import DataFrame, PySparkException, SparkSession, arrow_schema
from seamline.errors import ConfigError, DataError, SeamlineError
from seamline.lake import Change, Table
from seamline.sql.query import PERSON_ID, Query, find_cte, render
from seamline.sql.rewrite.clauses import break_ties
from seamline.sql.scopes import Scopes
from seamline.sql.snapshot import Snapshot


class View(NamedTuple):
    """A table of the lake as one query sees it, under the name that the engine knows it by."""

    name: str
    columns: list[str]


class Session(ABC):
    _can_order_maps = True

    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self._snapshot, self._now = snapshot, now
        self._views: list[str] = []

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def write(self, frame: DataFrame, table: Table, change: Change) -> None:
        """Add a planned query's rows to a change of the table."""

    @abstractmethod
    def _start(self) -> SparkSession:
        """The connection to the engine, which is made on first use."""

    @abstractmethod
    def _read(self, table: str, columns: list[str], query: Query, *, add_person_id: bool) -> DataFrame:
        """The table, with at least those of the columns that the query can use."""

    @abstractmethod
    def _rewrite(self, query: Query, scopes: Scopes, views: dict[str, View]) -> exp.Expr:
        """The query as this engine must be given it."""

    @abstractmethod
    def _fetch(self, frame: DataFrame) -> Iterator[pa.Table]:
        """Run a planned query. No error that it raises quotes a value."""

    @abstractmethod
    def _refusal(self, error: Exception) -> SeamlineError:
        """Our error for one that the engine raised while planning."""

    def save_memory(self) -> None:
        """From now on, run queries in a slower way that needs less memory, if the engine has one."""
        return

    def run(self, query: Query) -> tuple[pa.Schema, Iterator[pa.Table]]:
        """The query's schema, and its rows, which are computed as they are read."""
        schema, frame = self.plan(query)
        return schema, self._fetch(frame)

    def describe(self, table: str) -> dict[str, str]:
        """The type of each of the table's columns, as Spark writes it."""
        schema, _ = self.plan(Query(f"SELECT * FROM {table}"))
        return {field.name: from_arrow_type(field.type).simpleString() for field in schema}

    def plan(self, query: Query, *, after_stitch: bool = True, ordered: bool = False) -> tuple[pa.Schema, DataFrame]:
        """The query's schema, and its rows yet to be computed. If `ordered`, only their values decide their order."""
        views = {name: self._view(name, query, after_stitch) for name in query.tables}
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
                maps = {field.name for field in schema if "map<" in str(field.type) and not self._can_order_maps}
                frame = self._frame(self._prepare(break_ties(tree, schema.names, as_text=maps), views))
                schema = arrow_schema(frame.schema)
        except PySparkException as error:
            raise self._refusal(error) from None
        return schema, frame

    def _frame(self, text: str) -> DataFrame:
        """A frame of the query. Unlike `spark.sql`, this runs no command, and sends nothing until it is used."""
        return DataFrame(SQL(text), self._start())

    def _prepare(self, tree: exp.Expr, views: dict[str, View]) -> str:
        """The text to give the engine. Tables become their views, and WITH names lower case: Sail minds case."""
        for table in list(tree.find_all(exp.Table)):
            if isinstance(table.this, exp.Identifier):
                if not table.alias and not table.args.get("pivots"):
                    table.set("alias", exp.TableAlias(this=exp.to_identifier(table.name, quoted=True)))
                name = table.name.lower()
                table.this.set("this", name if find_cte(table) else views[name].name)
        for cte in tree.find_all(exp.CTE):
            cte.args["alias"].this.set("this", cte.alias.lower())
        return render(tree)

    def _view(self, lower_name: str, query: Query, after_stitch: bool) -> View:
        """The table as this query sees it: with `person_id` and internal columns only if it asks for them."""
        lineage = self._snapshot.lineage
        if not (table := lineage.names.get(lower_name)):
            raise ConfigError(f"there is no table named `{lower_name}`", suggest(lower_name, lineage.names.values()))
        if not self._snapshot[table].exists:
            raise DataError(f"the table `{table}` has not been made yet", "Make it with `seamline run`.")
        stored = self._snapshot[table].schema.names
        add_person_id = after_stitch and lineage.adds_person_id(query, table, stored)
        shown = [name for name in stored if not name.startswith("_") or name.lower() in query.names]
        view = View(f"_lake_{token_hex(8)}", [*shown, PERSON_ID] if add_person_id else shown)
        self._read(table, view.columns, query, add_person_id=add_person_id).createTempView(view.name)
        self._views.append(view.name)
        return view
