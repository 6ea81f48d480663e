"""Faults in exports that show only beside the rest of the project."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import combinations
from pathlib import PurePosixPath
from posixpath import join

from seamline.config.base import suggest
from seamline.config.export_paths import outline, path_values
from seamline.config.exports import FILE_KEYS, PEOPLE, Export
from seamline.config.problems import Problem
from seamline.config.project import Project
from seamline.profiles import schema

PERSON_ID = "person_id"
CHANGE_TYPE = "change_type"


def problems(project: Project) -> list[Problem]:
    if not project.exports:
        return []
    from seamline.sql.lineage import Lineage

    found, lineage = [], Lineage(project)
    for name, export in project.exports.items():
        found += setting_problems(project, name)
        known = {table: lineage.public_columns(table) for table in export.tables}
        if complete := {table: columns for table, columns in known.items() if columns is not None}:
            found += column_problems(project, name, complete)
    return found


def setting_problems(project: Project, name: str) -> list[Problem]:
    faults = [*_destination_faults(project, name), *_clashes(project, name)]
    channel = project.exports[name].channel
    if channel and not consent_tables(project, channel):
        remedy = f"Tag one {channel}-opt/is-{channel}-opted-out or {channel}-opt/is-{channel}-opted-in."
        faults.append(("channel", f"no column says who has opted out of {channel}. {remedy}"))
    return [Problem(message, ("exports", name, key)) for key, message in faults]


def column_problems(project: Project, name: str, tables: dict[str, list[str]]) -> list[Problem]:
    """`tables` holds the public columns of those of the export's tables whose columns are known."""
    export = project.exports[name]
    faults = [fault for table, columns in tables.items() for fault in _column_faults(project, export, table, columns)]
    if len(tables) == len(export.tables):
        sent = {column for columns in tables.values() for column in export.columns or columns}
        faults += _unknown("hash", list(export.hash), sorted(sent), "this export")
        faults += _unknown("parse_json", export.parse_json, sorted(sent), "this export")
    return [Problem(message, ("exports", name, key)) for key, message in faults]


def consent_tables(project: Project, channel: str) -> list[str]:
    return [table.name for table in schema.tables_with(project, *schema.consent_tags(channel))]


def change_key(project: Project, export: Export, table: str, sent: Sequence[str]) -> tuple[str, ...]:
    """The columns that identify a row; none if only the whole row does."""
    declared = project.feeds.get(table) or project.event_tables.get(table) or project.tables.get(table)
    key = (PERSON_ID,) if table == PEOPLE else declared.key if declared else ()
    return export.key or (key if set(key) <= set(sent) - set(export.hash) else ())


def sends_changes(project: Project, export: Export) -> bool:
    is_keyed = project.destinations[export.destination].is_keyed
    return export.send == "changes" or (is_keyed and "send" not in export.model_fields_set)


def _destination_faults(project: Project, name: str) -> Iterator[tuple[str, str]]:
    export = project.exports[name]
    destination = project.destinations[export.destination]
    if export.key and not (export.send == "changes" or destination.is_keyed):
        yield "key", "`key` is used only with `send: changes`. Add that, or remove `key`."
    if export.parse_json and not destination.dynamodb:
        yield "parse_json", f"this is for DynamoDB, and `{export.destination}` is {destination.kind}. Remove it."
    if destination.is_keyed and export.channel and not sends_changes(project, export):
        yield "send", f"a full export would leave people who opt out in {destination.kind}. Use `send: changes`."
    if not destination.url:
        for key in export.model_fields_set.intersection(FILE_KEYS):
            yield key, f"`{export.destination}` is {destination.kind}, and this is a setting for files. Remove it."
    elif export.path is None:
        yield "destination", f"`{export.destination}` takes files, so the key `path` is missing. Add it."
    elif export.layout.outer.encrypted and not destination.pgp:
        yield "path", f"the ending promises PGP, but `{export.destination}` has no key. Give it `pgp`."


def _column_faults(project: Project, export: Export, table: str, columns: list[str]) -> Iterator[tuple[str, str]]:
    sent = list(export.columns or columns)
    if not sent:
        yield "table", f"`{table}` has only internal columns. Give those to send names that do not start with `_`."
    yield from _unknown("columns", export.columns, columns, f"`{table}`")
    yield from _unknown("key", export.key, sent, f"the export of `{table}`")
    if export.channel and PERSON_ID not in columns:
        yield "channel", f"opt-outs follow people, and `{table}` has no {PERSON_ID}. Export a query that selects it."
    to_database = project.destinations[export.destination].database
    yield from _key_faults(project, export, table, sent)
    if sends_changes(project, export):
        if CHANGE_TYPE in sent:
            yield "send", f"this adds the column {CHANGE_TYPE}, which `{table}` has already. Rename it in a query."
        if to_database and not change_key(project, export, table, sent):
            yield "send", f"changes are applied to a database by key, and `{table}` sends none. Add `key`."
        sent.append(CHANGE_TYPE)
    if export.path is not None:
        yield from _unknown("path", export.layout.partition_columns, sent, f"the export of `{table}`")


def _key_faults(project: Project, export: Export, table: str, sent: list[str]) -> Iterator[tuple[str, str]]:
    destination, key = project.destinations[export.destination], change_key(project, export, table, sent)
    if destination.dynamodb and len(key) not in (1, 2):
        yield "key", f"DynamoDB needs a partition key for `{table}`, and may have a sort key. Name them in `key`."
    if destination.segment and len(key) != 1:
        yield "key", f"Segment needs the one column of `{table}` that is the userId. Name it in `key`."
    elif destination.segment and len(sent) < 2:
        yield "table", f"`{table}` sends no column but its key, so there are no traits. Add some."
    for column in set(key) & set(export.parse_json):
        yield "parse_json", f"`{column}` is part of the key, which cannot be nested. Remove it."


def _unknown(key: str, named: Sequence[str], known: Sequence[str], owner: str) -> Iterator[tuple[str, str]]:
    for column in named:
        if column not in known:
            yield key, f"{owner} has no column named `{column}`. {suggest(column, known)}"


def _clashes(project: Project, name: str) -> Iterator[tuple[str, str]]:
    for first, second in combinations(project.exports, 2):
        if name in (first, second) and _places(project, first) & _places(project, second):
            other = second if name == first else first
            yield "destination", f"this and the export `{other}` would overwrite each other. Give each its own place."


def _places(project: Project, name: str) -> set[str]:
    """What an export writes on each of its weekdays in a sample week."""
    export = project.exports[name]
    destination = project.destinations[export.destination]
    address = destination.address
    if destination.http or destination.segment:
        return set()
    if export.path is None:
        return {f"{address} {export.target_of(table)}" for table in export.tables}
    week = [datetime(2001, 2, day, tzinfo=UTC) for day in range(1, 8)]
    schema = export.layout
    success = [join(schema.manifest_folder, export.success_file)] if export.success_file else []
    return {
        str(PurePosixPath(address, outline(template, values)))
        for template in (schema.archive or schema.template, *success)
        for now in week
        if export.is_due(now.date())
        for values in (path_values(project.name, name, t, export.target_of(t), now, 1) for t in export.tables)
    }
