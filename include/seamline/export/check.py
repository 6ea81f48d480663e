"""Faults in exports that show only beside the rest of the project. It imports no data library."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from seamline.config.base import suggest
from seamline.config.consent_columns import brands
from seamline.config.export_paths import outline, path_values
from seamline.config.exports import FILE_KEYS, PEOPLE, PHONE_NORMALISERS, Export
from seamline.config.problems import Problem
from seamline.config.project import (
    SQL_FOLDERS,
    Project,
    destination_for,
    sends_changes,
    tables_with,
    tagged_columns,
)
from seamline.config.tags import CHANNELS, consent_tags
from seamline.destinations.base import CHANGE_TYPE, Faults, unknown_columns
from seamline.export.contacts import contact_details, unnamed_channels

PERSON_ID = "person_id"
# Each weekday and each day of the month comes twice.
_SAMPLE_DAYS = [datetime(2001, 2, 1, tzinfo=UTC) + timedelta(days=count) for count in (*range(14), *range(28, 42))]


def problems(project: Project) -> list[Problem]:
    if not project.exports:
        return []
    from seamline.sql.lineage import Lineage

    found, lineage = [], Lineage(project)
    for name, export in project.exports.items():
        found += setting_problems(project, name)
        known = {table: lineage.columns(table) for table in export.tables}
        if complete := {table: columns for table, columns in known.items() if columns is not None}:
            found += column_problems(project, name, complete)
    return found


def setting_problems(project: Project, name: str) -> list[Problem]:
    faults = list(_destination_faults(project, project.exports[name]))
    places = _places(project, name)
    for other in project.exports:
        if other != name and places & _places(project, other):
            cause = f"this and the export `{other}` would overwrite each other"
            faults.append(("destination", f"{cause}. Give each its own place."))
    if _overwrites_its_changes(project, name):
        cause = "one day's changes would overwrite another's that the recipient may not have read"
        faults.append(("path", f"{cause}. Put the whole date in the path, as {{{{day}}}} does."))
    faults += _consent_faults(project, project.exports[name])
    return [Problem(message, ("exports", name, key)) for key, message in faults]


def column_problems(project: Project, name: str, tables: dict[str, list[str]]) -> list[Problem]:
    """`tables` holds the stored columns of those of the export's tables whose columns are known."""
    export = project.exports[name]
    faults = [fault for table, columns in tables.items() for fault in _column_faults(project, export, table, columns)]
    if len(tables) == len(export.tables):
        sent = {column for columns in tables.values() for column in export.columns or public(columns)}
        faults += unknown_columns("hash", list(export.hash), sorted(sent), "this export")
        faults += unknown_columns("parse_json", export.parse_json, sorted(sent), "this export")
    return [Problem(message, ("exports", name, key)) for key, message in faults]


def public(columns: Sequence[str]) -> list[str]:
    """The columns that may be exported."""
    return [name for name in columns if not name.startswith("_")]


def consent_tables(project: Project, channel: str) -> list[str]:
    return [table.name for table in tables_with(project, *consent_tags(channel))]


def tables_read(project: Project, export: Export) -> tuple[str, ...]:
    """The tables that must be ready before the export runs."""
    return tuple(dict.fromkeys((*export.tables, project.answers_table))) if export.consent_channel else export.tables


def change_key(project: Project, export: Export, table: str, sent: Sequence[str]) -> tuple[str, ...]:
    """The columns that identify a row; none if only the whole row does."""
    declared = project.feeds.get(table) or project.event_tables.get(table) or project.tables.get(table)
    key = (PERSON_ID,) if table == PEOPLE else declared.key if declared else ()
    return export.key or (key if set(key) <= set(sent) - set(export.hash) else ())


def _consent_faults(project: Project, export: Export) -> Faults:
    if not (channel := export.consent_channel):
        return
    if not project.consent_tables or (CHANNELS[channel] and not consent_tables(project, channel)):
        remedy = f"Tag one {channel}-opt/is-{channel}-opted-out or {channel}-opt/is-{channel}-opted-in."
        yield "channel", f"no column says who has opted out of {channel}. {remedy}"
    if export.brand and (known := brands(project)) and export.brand not in known:
        yield "brand", f"there is no brand named `{export.brand}`. {suggest(export.brand, known)}"


def _unnamed_channel(project: Project, export: Export, table: str, stored: list[str]) -> Faults:
    found = (name for names in unnamed_channels(project, export, table, stored).values() for name in names)
    if columns := ", ".join(f"`{name}`" for name in dict.fromkeys(found)):
        yield (
            "channel",
            f"this sends contact details ({columns}) without saying whose consent they need. "
            "Set `channel` to email, sms, post or ads, or to `none` if it contacts nobody.",
        )


def _other_channel(project: Project, export: Export, table: str, stored: list[str]) -> Faults:
    """With no tag for post, that channel sends everybody. It must not be a way round another channel's consent."""
    if (channel := export.consent_channel) != "post" or consent_tables(project, channel):
        return
    if (found := contact_details(project, export, table, stored)) and channel not in found:
        other, columns = next(iter(found.items()))
        yield (
            "channel",
            f"this sends `{columns[0]}` and no street address, so it would ignore opt-outs from {other}. "
            f"Set `channel: {other}`, or also send the `address`.",
        )


def _destination_faults(project: Project, export: Export) -> Faults:
    destination = destination_for(project, export)
    named = f"`{export.destination}` is {destination.label}"
    if export.key and not (export.send == "changes" or destination.keyed):
        yield "key", "`key` is used only with `send: changes`. Add that, or remove `key`."
    if destination.keyed and export.consent_channel and not destination.takes_removals:
        yield "channel", f"{named}, which cannot be told to drop people who opt out. Choose another destination."
    elif destination.keyed and export.consent_channel and not sends_changes(project, export):
        yield "send", f"a full export would leave people who opt out in {destination.label}. Use `send: changes`."
    for key in sorted(export.model_fields_set.difference(destination.export_keys)):
        if key in FILE_KEYS:
            yield key, f"{named}, and this is a setting for files. Remove it."
        elif key == "parse_json":
            yield key, f"this is for DynamoDB, and {named}. Remove it."
    yield from project.destinations[export.destination].export_faults(export)


def _column_faults(project: Project, export: Export, table: str, stored: list[str]) -> Faults:
    columns = public(stored)
    sent = export.columns or columns
    if not sent:
        yield "table", f"`{table}` has only internal columns. Give those to send names that do not start with `_`."
    yield from unknown_columns("columns", export.columns, columns, f"`{table}`")
    yield from unknown_columns("key", export.key, sent, f"the export of `{table}`")
    yield from _unnamed_channel(project, export, table, stored)
    yield from _other_channel(project, export, table, stored)
    if export.consent_channel and PERSON_ID not in columns:
        yield "channel", f"opt-outs follow people, and `{table}` has no {PERSON_ID}. Export a query that selects it."
    for phone, country in phone_countries(project, export, table, stored).items():
        if country.left_out:
            cause = f"`{phone}` without {country.left_out}, so foreign numbers would be hashed wrongly"
            yield "hash", f"`{table}` selects {cause}. Select the country too; as `_country`, it is not sent."
    key = change_key(project, export, table, sent)
    destination = destination_for(project, export)
    if own_faults := list(project.destinations[export.destination].table_faults(export, table, sent, key)):
        yield from own_faults
    elif destination.keyed and not key:
        yield "key", f"{destination.label} keeps rows by key, and `{table}` sends none. Name its columns in `key`."
    if sends_changes(project, export) and CHANGE_TYPE in sent:
        yield "send", f"this adds the column {CHANGE_TYPE}, which `{table}` has already. Rename it in a query."


def _overwrites_its_changes(project: Project, name: str) -> bool:
    export = project.exports[name]
    if export.path is None or not sends_changes(project, export):
        return False
    days = [day for day in _SAMPLE_DAYS if export.is_due(day.date())]
    template = export.layout.archive or export.layout.template
    return len({outline(template, path_values(project.name, name, "", "", day, 1)) for day in days}) < len(days)


def _places(project: Project, name: str) -> set[str]:
    export = project.exports[name]
    settings = project.destinations[export.destination]
    targets = export.targets if settings.plugin.separate_targets else []
    return {f"{settings.address} {target}" for target in targets} | settings.paths(project.name, name, export)


class PhoneCountry(NamedTuple):
    column: str | None
    """The exported table's column of countries. Without one, the project's country applies."""
    left_out: str = ""
    """The columns that have the countries, for a message, if the exported table's query does not select them."""


def phone_countries(project: Project, export: Export, table: str, stored: Sequence[str]) -> dict[str, PhoneCountry]:
    """The country of each of the table's columns that is hashed as a phone number. `stored` is all its columns."""
    phones = [name for name in export.columns or stored if export.hash.get(name) in PHONE_NORMALISERS]
    tagged = {each.name: tagged_columns(each, "country")[0] for each in tables_with(project, "country")}
    if tagged.get(table) in stored:
        return dict.fromkeys(phones, PhoneCountry(tagged[table]))
    if not (phones and tagged and any(table in project.queries(folder) for folder in SQL_FOLDERS)):
        return {}
    return {name: _traced(project, tagged, table, name, stored) for name in phones}


def _traced(project: Project, tagged: dict[str, str], table: str, phone: str, stored: Sequence[str]) -> PhoneCountry:
    """The column that brings the country of every table which the phone comes from, by the same way."""
    from seamline.sql.column_lineage import source_columns
    from seamline.sql.lineage import Lineage

    lineage = Lineage(project)
    # Retag the tables, so that any column, tagged or not, is followed as far as those that have a country.
    for name, each in lineage.tagged.items():
        if name in tagged:
            tags = dict.fromkeys(lineage.columns(name) or (), ()) | each.tags
        else:
            tags = {column: own for column, own in each.tags.items() if column not in tagged_columns(each, "phone")}
        lineage.tagged[name] = replace(each, tags=tags)
    # The customer 360 has put calling codes on foreign numbers, and its `country` may be another record's.
    sources = [each for each in source_columns(lineage, table, phone) if PEOPLE not in each.via]
    needed = {(each.table, tagged[each.table], each.via) for each in sources if each.table in tagged}
    if not needed:
        return PhoneCountry(None)
    for column in stored:
        # An expression over the country, such as `country = 'FR'`, need not be a country.
        is_named = column.lower().lstrip("_") == "country"
        found = source_columns(lineage, table, column)
        if needed <= {(each.table, each.column, each.via) for each in found if each.is_copy or is_named}:
            return PhoneCountry(column)
    return PhoneCountry(None, " and ".join(sorted({f"`{name}.{column}`" for name, column, _ in needed})))
