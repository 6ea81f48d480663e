"""Finds a project's tables and columns by their tags."""

from seamline.config.project import Project, TaggedTable
from seamline.config.tags import CHANNELS, consent_tags, split_tag


def tagged_columns(table: TaggedTable, base: str, label: str | None = None) -> list[str]:
    """The table's columns that have this tag, with this label or else with any."""
    return [
        column
        for column, tags in table.tags.items()
        if any(parts.base == base and label in (None, parts.label) for parts in map(split_tag, tags))
    ]


def namespaces(table: TaggedTable) -> set[str]:
    """The NAME of each of the table's `fk-NAME` tags."""
    return {parts.label for tags in table.tags.values() for parts in map(split_tag, tags) if parts.base == "fk"}


def tables_with(project: Project, *tags: str) -> list[TaggedTable]:
    """The tables that have any of these tags."""
    return [table for table in project.tagged_tables if any(tagged_columns(table, tag) for tag in tags)]


def channels(project: Project) -> list[str]:
    """The channels for which some table says who has opted in or out."""
    return [channel for channel in CHANNELS if tables_with(project, *consent_tags(channel))]
