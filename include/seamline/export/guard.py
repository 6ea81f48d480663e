"""The reasons to send nothing."""

from collections.abc import Mapping, Sequence

from seamline.config.exports import Export
from seamline.config.problems import Problem
from seamline.config.project import Project
from seamline.context import Context, counted
from seamline.errors import ConfigError, DataError, HeldBackError, OnHoldError, UnapprovedError
from seamline.export.check import column_problems, consent_tables, setting_problems, tables_read
from seamline.export.select import Selection
from seamline.lake import Table
from seamline.lake.gaps import Gaps


def require_up_to_date(context: Context, name: str) -> None:
    """Raise if a table that the export depends on is held, or may lack rows."""
    project, export = context.project, context.project.exports[name]
    _raise_first(setting_problems(project, name))
    _require_no_holds(context, export)
    why = "this export requires it" if export.fresh else "people may have opted out since"
    for feed in _feeds_to_be_fresh(context, export):
        if not context.is_fresh(feed):
            cause = f"held back: the feed `{feed}` has not loaded {context.day}, and {why}"
            remedy = "Run the day again once its files have arrived, or set the export's `fresh`."
            raise HeldBackError(cause, remedy, table=feed)
    for feed in sorted({*(export.fresh or ()), *_consent_feeds(project, export)}):
        if (gaps := Gaps.of(context.lake, feed, project.feeds[feed], context.day)).days:
            raise HeldBackError(f"held back: {gaps.cause}, and {why}", gaps.remedy, table=feed)
    if export.consent_channel:
        _require_latest_opt_outs(context, export.consent_channel)


def require_sound(context: Context, name: str, tables: Mapping[str, Table]) -> None:
    """Raise unless the export's tables exist, and suit its settings."""
    project, export = context.project, context.project.exports[name]
    for table in tables.values():
        if not table.exists:
            raise DataError(f"the table `{table.name}` has not been made yet", "Run the steps before export first.")
    _raise_first(column_problems(project, name, {table: tables[table].schema.names for table in export.tables}))


def exports_held_by(context: Context, table: str) -> list[str]:
    """The exports that wait while this table is held or, if it is a feed, is not fresh."""
    is_held = any(hold.table == table for hold in context.lake.holds.waiting())
    return [
        name
        for name, export in context.project.exports.items()
        if table in _feeds_to_be_fresh(context, export)
        or (is_held and table in with_sources(context.project, tables_read(context.project, export)))
    ]


def require_approval(context: Context, name: str, content: str, place: str, selections: Sequence[Selection]) -> None:
    """Raise unless these rows may go. The selections have been read, and `content` identifies their rows."""
    if not context.project.exports[name].approval or {name, content}.intersection(context.approved):
        return
    tables = ", ".join(f"`{each.table.name}` ({counted(each.size, 'row')})" for each in selections)
    error = UnapprovedError(
        f"held back: sending {tables} to {place} for {context.day} needs approval",
        f"Approve it in Airflow's UI, or run again with `--approve {name}`.",
    )
    error.content = content
    raise error


def _raise_first(problems: list[Problem]) -> None:
    if problems:
        raise ConfigError(f"{'.'.join(map(str, problems[0].keys))}: {problems[0].message}")


def _require_no_holds(context: Context, export: Export) -> None:
    for hold in context.lake.holds.waiting():
        if hold.table in with_sources(context.project, tables_read(context.project, export)):
            otherwise = f"run `seamline accept {hold.table}`" if hold.change else "its query"
            cause = f"held back: it depends on `{hold.table}`, where {hold.reason}"
            raise HeldBackError(cause, f"Correct the data or {otherwise}, then run again.", table=hold.table)


def _require_latest_opt_outs(context: Context, channel: str) -> None:
    """Raise if statements have loaded and not reached the answers, as when an export is resent or run alone."""
    project = context.project
    names = [*sorted(with_sources(project, consent_tables(project, channel))), *project.consent_tables]
    sources = {name: context.lake.table(name) for name in names}
    for table in sources.values():
        for name, stamp in table.state.get("made_from", {}).items():
            if name in sources and sources[name].stamp != stamp:
                cause = f"held back: `{name}` has changed since `{table.name}` was made, and people may have opted out"
                raise OnHoldError(cause, "Run the day through refresh first.")


def _feeds_to_be_fresh(context: Context, export: Export) -> list[str]:
    return _consent_feeds(context.project, export) if export.fresh is None else list(export.fresh)


def _consent_feeds(project: Project, export: Export) -> list[str]:
    if not export.consent_channel:
        return []
    return sorted(with_sources(project, consent_tables(project, export.consent_channel)) & set(project.feeds))


def with_sources(project: Project, tables: Sequence[str]) -> set[str]:
    if project.feeds.keys() >= set(tables):  # A feed is made from no table, so the SQL parser is not needed.
        return set(tables)
    from seamline.sql.lineage import Lineage

    return set(tables).union(*map(Lineage(project).upstream, tables))
