"""Each person's best name, address, email, phone and so on, and the record that each came from."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from seamline.config.project import tagged_columns
from seamline.profiles.families import Family, Recipe, Warn
from seamline.profiles.field_groups import field_groups

if TYPE_CHECKING:
    from seamline.tagged_rows import TaggedReader


class ContactDetails(Family):
    def columns(self) -> list[str]:
        return [group.column(tag) for group in field_groups(self.project) for tag in group.tags]

    def provenance_columns(self) -> list[str]:
        return [column for group in field_groups(self.project) for column in group.provenance_columns]

    def tables(self) -> set[str]:
        return {table.name for table in self.project.tagged_tables if table.is_stitched}

    def chosen_from(self, column: str) -> list[tuple[str, str]]:
        return [
            (table.name, name)
            for group in field_groups(self.project)
            for tag in group.tags
            if group.column(tag) == column
            for table in self.project.tagged_tables
            for name in tagged_columns(table, tag, group.label or None)
        ]

    def build(self, reader: TaggedReader, warn: Warn) -> Recipe:
        from seamline.profiles.best_values import BestValues, candidate_columns

        # The tables' order settles ties, so renaming one must not change it.
        first_names = reader.snapshot.lake.secret.first_names
        tables = sorted(reader.stitched, key=lambda table: first_names.get(table.name, table.name))
        inputs = [reader.rows(table).select(candidate_columns(table)) for table in tables]
        return Recipe(inputs, partial(BestValues, self.project, tables))
