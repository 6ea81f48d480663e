"""Finds the column that says which country a hashed phone number is of. It imports no data library.

Read as a number of the project's country, a foreign customer's national number is a stranger's.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from seamline.config.exports import PEOPLE, PHONE_NORMALISERS, Export
from seamline.config.project import SQL_FOLDERS, Project
from seamline.config.tagged_tables import tables_with, tagged_columns

if TYPE_CHECKING:
    from seamline.sql.lineage import Lineage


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
    lineage = _lineage_back_to(project, tagged)
    return {name: _traced(lineage, tagged, table, name, stored) for name in phones}


def _lineage_back_to(project: Project, tagged: dict[str, str]) -> "Lineage":
    """A lineage that follows any column, tagged or not, as far as the tables that have a country."""
    from seamline.sql.lineage import Lineage

    lineage = Lineage(project)
    for name, table in lineage.tagged.items():
        if name in tagged:
            tags = dict.fromkeys(lineage.columns(name) or (), ()) | table.tags
        else:
            passed = tagged_columns(table, "phone")
            tags = {column: each for column, each in table.tags.items() if column not in passed}
        lineage.tagged[name] = replace(table, tags=tags)
    return lineage


def _traced(lineage: "Lineage", tagged: dict[str, str], table: str, phone: str, stored: Sequence[str]) -> PhoneCountry:
    """The column that brings the country of every table which the phone comes from, by the same way."""
    from seamline.sql.column_lineage import source_columns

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
