"""Runs queries over a snapshot of the lake."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
from sqlglot import exp

from seamline.config.base import suggest
from seamline.errors import ConfigError, DataError
from seamline.scratch import scratch_folder
from seamline.sql.dialect import render
from seamline.sql.failures import planning_error, reading_error
from seamline.sql.query import PERSON_ID, Query, find_cte
from seamline.sql.rewrite import rewrite
from seamline.sql.rewrite.ordering import break_ties
from seamline.sql.rewrite.patterns import python_functions
from seamline.sql.rewrite.probe import Fields
from seamline.sql.scopes import Scopes, lowered
from seamline.sql.snapshot import Snapshot

if TYPE_CHECKING:
    from pyspark.sql.connect.dataframe import DataFrame

    from seamline.sql.embedded import SparkSession


class Result(NamedTuple):
    schema: pa.Schema
    rows: Iterable[pa.Table]
    """Computed as they are read."""


class _View(NamedTuple):
    name: str
    columns: list[str]


class Session:
    """The engine starts with the first query, so a step that has nothing to build never loads it."""

    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self._snapshot = snapshot
        self._now = now
        self._running = ExitStack()
        self._spark: SparkSession | None = None
        self._scratch = Path()
        self._numbers = count()
        self._frugal = False

    def close(self) -> None:
        self._running.close()
        self._spark = None

    def save_memory(self) -> None:
        """From now on, run queries in a slower way that needs less memory."""
        self.close()
        self._frugal = True

    def run(self, query: Query, *, after_stitch: bool = True, ordered: bool = False) -> Result:
        """If `ordered`, the same rows always come in the same order."""
        from pyspark.errors import PySparkException

        views = {name: self._view(self._table(name), query, after_stitch) for name in query.tables}
        spark = self._start()
        planned: dict[str, Fields | None] = {}

        def analyse(part: exp.Expr) -> Fields | None:
            text = self._prepare(part, views)
            if text not in planned:
                planned[text] = None
                with suppress(PySparkException):
                    planned[text] = [(field.name, field.dataType.simpleString()) for field in _plan(spark, text).schema]
            return planned[text]

        scopes = Scopes(lambda name: views[name].columns)
        for mistake in scopes.unknown_columns(query.tree):
            raise mistake
        try:
            tree = rewrite(query.tree, scopes, analyse, self._now)
            result = _plan(spark, self._prepare(tree.copy(), views))
            schema = _arrow_schema(result)
            if ordered:
                result = _plan(spark, self._prepare(break_ties(tree, schema.names), views))
        except PySparkException as error:
            raise planning_error(error) from None
        return Result(schema, _fetch(spark, result, schema))

    def _prepare(self, tree: exp.Expr, views: dict[str, _View]) -> str:
        """The text to give the engine, which tells table names apart by case and knows ours by their views."""
        for name, function, kind in python_functions(tree):
            self._start().client.register_udf(function, kind, name)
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

    def _view(self, table: str, query: Query, after_stitch: bool) -> _View:
        """The table as this query sees it: with `person_id` and internal columns only if it asks for them."""
        schema = self._snapshot[table].schema
        is_linked = after_stitch and self._snapshot.lineage.person_source(table) is not None
        add_person_id = is_linked and PERSON_ID not in lowered(schema.names) and query.wants_person_id(table)
        shown = [name for name in schema.names if not name.startswith("_") or name.lower() in query.names]
        view = _View(f"_lake_{next(self._numbers)}", shown + [PERSON_ID] * add_person_id)
        # The engine reads a timestamp's clock in the zone of its column, not of the session.
        instants = {field.name for field in schema if pa.types.is_timestamp(field.type)}
        quoted = {name: render(exp.to_identifier(name, quoted=True)) for name in view.columns}
        items = [f"CAST({text} AS TIMESTAMP) AS {text}" if name in instants else text for name, text in quoted.items()]
        spark = self._start()
        folder = self._scratch / f"{table}-{self._snapshot[table].stamp}-{add_person_id}"
        if not folder.exists():
            self._snapshot.stage(table, folder, add_person_id=add_person_id)
        spark.read.parquet(f"{folder}/").selectExpr(*items).createTempView(view.name)
        return view

    def _start(self) -> "SparkSession":
        from seamline.sql.embedded import embedded_spark

        if self._spark is None:
            self._scratch = self._running.enter_context(scratch_folder("sql"))
            self._spark = self._running.enter_context(embedded_spark(self._scratch, frugal=self._frugal))
            self._spark.conf.set("spark.sql.session.timeZone", str(self._now.tzinfo))
        return self._spark


def _plan(spark: "SparkSession", text: str) -> "DataFrame":
    """Unlike `spark.sql`, this sends nothing until the schema or the rows are asked for, and runs no command."""
    from pyspark.sql.connect.dataframe import DataFrame
    from pyspark.sql.connect.plan import SQL

    return DataFrame(SQL(text), spark)


def _arrow_schema(result: "DataFrame") -> pa.Schema:
    from pyspark.sql.pandas.types import to_arrow_schema

    if "map<void," in result.schema.simpleString():
        raise ConfigError("an empty map has no type", "Give it one, as in CAST(map() AS map<string, string>).")
    return to_arrow_schema(result.schema.toNullable(), timezone="UTC")


def _fetch(spark: "SparkSession", result: "DataFrame", schema: pa.Schema) -> Iterator[pa.Table]:
    from pyspark.errors import PySparkException

    try:
        # The public ways to get Arrow out of a DataFrame all collect it first.
        for rows in spark.client.to_table_as_iterator(result._plan.to_proto(spark.client), {}):
            if isinstance(rows, pa.Table):
                yield rows.rename_columns(schema.names).cast(schema)
    except (PySparkException, pa.ArrowException) as error:
        failure = reading_error(error)
    else:
        return
    raise failure  # Outside the handler, so that no traceback carries the engine's message.
