"""Which of an export's columns are contact details. It imports no data library."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from seamline.config.exports import PEOPLE, PHONE_NORMALISERS, Export
from seamline.config.project import Project
from seamline.config.tags import USUAL_NAMES, split_tag

if TYPE_CHECKING:
    from seamline.sql.lineage import Lineage

CONTACT_TAGS = {"email": "email", "phone": "sms", "address": "post"}
"""The tags of contact details, each with the channel that it is used for."""
_HASHED_AS = {"email": "email", "google_email": "email"} | dict.fromkeys(PHONE_NORMALISERS, "phone")


class AddressColumn(NamedTuple):
    name: str
    is_best: bool
    """Whether it holds the customer 360's choice of address, for which another of the person's may stand in."""


def address_columns(
    project: Project, export: Export, table: str, stored: Sequence[str], kind: str
) -> list[AddressColumn]:
    """The sent columns that hold values of this tag: by where they come from, or else by their names or hashing."""
    from seamline.sql.lineage import Lineage

    lineage, found = Lineage(project), []
    for name in export.columns or [name for name in stored if not name.startswith("_")]:
        if (is_chosen := _is_chosen(lineage, export, table, name, kind)) is not None:
            found.append(AddressColumn(name, is_chosen))
    return found


def unnamed_channels(project: Project, export: Export, table: str, stored: Sequence[str]) -> dict[str, list[str]]:
    """If the export has to name a channel and does not: the contact details that it sends, by their channel."""
    if export.channel or export.suppression or not project.consent_tables:
        return {}
    return contact_details(project, export, table, stored)


def contact_details(project: Project, export: Export, table: str, stored: Sequence[str]) -> dict[str, list[str]]:
    """The sent columns that people can be reached at, by their channel."""
    found = {channel: address_columns(project, export, table, stored, tag) for tag, channel in CONTACT_TAGS.items()}
    return {channel: [each.name for each in columns] for channel, columns in found.items() if columns}


def _is_chosen(lineage: "Lineage", export: Export, table: str, column: str, kind: str) -> bool | None:
    """None if the column holds no such values."""
    from seamline.sql.column_lineage import source_columns

    every = source_columns(lineage, table, column)
    sources = [each for each in every if any(split_tag(tag).base == kind for tag in each.tags)]
    if sources:
        labels = {split_tag(tag).label for each in sources for tag in each.tags if split_tag(tag).base == kind}
        is_labelled = len(labels) == 1 and any(label and label in column for label in labels)
        return all(PEOPLE in each.via for each in sources) and not is_labelled
    is_named = not every and re.fullmatch(USUAL_NAMES[kind], re.sub(r"[\W_]", "", column.lower()))
    return False if is_named or _HASHED_AS.get(export.hash.get(column, "")) == kind else None
