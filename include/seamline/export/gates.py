"""The reasons to send nothing."""

from collections.abc import Mapping, Sequence

from seamline.config.exports import Export
from seamline.config.loader import Problem
from seamline.config.project import Project
from seamline.context import Context
from seamline.errors import ConfigError, DataError
from seamline.export.check import column_problems, consent_tables, setting_problems
from seamline.lake import Table


def require_ready(context: Context, name: str, tables: Mapping[str, Table]) -> None:
    project, export = context.project, context.project.exports[name]
    _raise_first(setting_problems(project, name))
    _require_no_holds(context, export)
    for feed in _feeds_to_be_fresh(context, export):
        if not context.is_fresh(feed):
            why = "this export requires it" if export.fresh else "people may have opted out since"
            raise DataError(
                f"held back: the feed `{feed}` has not loaded {context.day}, and {why}",
                "Run the day again once its files have arrived, or set the export's `fresh`.",
            )
    for table in tables.values():
        if not table.exists:
            raise DataError(f"the table `{table.name}` has not been made yet", "Run the steps before export first.")
    _raise_first(column_problems(project, name, {table: public_columns(tables[table]) for table in export.tables}))


def public_columns(table: Table) -> list[str]:
    return [name for name in table.schema.names if not name.startswith("_")]


def _raise_first(problems: list[Problem]) -> None:
    if problems:
        raise ConfigError(f"{'.'.join(map(str, problems[0].keys))}: {problems[0].message}")


def _require_no_holds(context: Context, export: Export) -> None:
    for hold in context.lake.holds.waiting():
        if hold.table in _with_sources(context.project, export.reads):
            raise DataError(
                f"held back: it depends on `{hold.table}`, where {hold.reason}",
                f"Correct the data or run `seamline accept {hold.table}`, then run again.",
            )


def _feeds_to_be_fresh(context: Context, export: Export) -> list[str]:
    if export.fresh is not None or not export.channel:
        return list(export.fresh or ())
    project = context.project
    return sorted(_with_sources(project, consent_tables(project, export.channel)) & set(project.feeds))


def _with_sources(project: Project, tables: Sequence[str]) -> set[str]:
    from seamline.sql.lineage import Lineage

    return set(tables).union(*map(Lineage(project).upstream, tables))
