"""Which tables a project has, their columns, and what each is made from. Read from the project alone."""

from collections.abc import Iterable
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from seamline.config.column_families import customer_360_columns, customer_360_inputs
from seamline.config.consent import ANSWER_COLUMNS, STATEMENT_COLUMNS, STATEMENTS
from seamline.config.consent_columns import stating_tables
from seamline.config.project import BUILT_IN_TABLES, SQL_FOLDERS, Project, SqlFolder, namespaces
from seamline.sql.query import PERSON_ID, Query, QueryError
from seamline.sql.scopes import Columns, Scopes, lowered

_PROVENANCE = ["_delivery", "_day", "_file", "_row"]
_MEMBER = ["source_table", "record_key", PERSON_ID]
_STITCH_COLUMNS = {
    "identities": [*_MEMBER, "confidence", "reason"],
    "possible_matches": [
        *_MEMBER,
        *(f"other_{name}" for name in _MEMBER),
        "probability",
        "reason",
        "joined",
        "priority",
    ],
    "identity_changes": ["day", "change", "old_id", "new_id", "records"],
    "households": [PERSON_ID, "household_id"],
    "person_keys": ["namespace", "value", PERSON_ID, "spelling"],
}


class SqlFile(NamedTuple):
    folder: SqlFolder
    path: Path
    query: Query | QueryError


class Lineage:
    """The graph of a project's tables."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.files = {
            name: SqlFile(folder, path, _read(path))
            for folder in SQL_FOLDERS
            for name, path in project.queries(folder).items()
        }
        self.tagged = {table.name: table for table in project.tagged_tables}
        self.stitched = {name for name, table in self.tagged.items() if table.is_stitched}
        self._event_tables = project.event_tables
        names = [*project.feeds, *self._event_tables, *self.files, *(BUILT_IN_TABLES if self.stitched else ())]
        self._consent_tables = project.consent_tables
        names += self._consent_tables
        self.names = {name.lower(): name for name in names}
        """Each table's name, by that name in lower case. SQL ignores case, and the lake does not."""
        self._columns: dict[str, Columns] = {}

    def runs_after_stitch(self, table: str) -> bool:
        if table in self._event_tables:
            return self._event_tables[table].after_stitch
        is_built_in = table in BUILT_IN_TABLES or table in self._consent_tables
        return is_built_in or (table in self.files and self.files[table].folder != "domain")

    def query(self, table: str) -> Query | None:
        """The query that makes the table, if it has one that can be parsed."""
        query = self.files[table].query if table in self.files else None
        return query if isinstance(query, Query) else None

    def person_source(self, table: str) -> str | None:
        """The table of Stitch's that gives this one's rows their `person_id`."""
        if table in self.stitched:
            return "identities"
        has_keys = table in self.tagged and namespaces(self.tagged[table])
        return "person_keys" if has_keys and self.stitched else None

    def inputs(self, table: str) -> set[str]:
        """The tables that this one is made from directly."""
        if table == "customer_360":
            return {*customer_360_inputs(self.project), "identities", "person_keys", *self._consent_tables[1:]}
        if table in self._consent_tables:
            stating = [each.name for each in stating_tables(self.project)]
            return {*self.stitched, "identities", *(stating if table == STATEMENTS else [STATEMENTS])}
        if table in self._event_tables:
            return set(self._event_tables[table].inputs)
        if table in BUILT_IN_TABLES:
            return self.stitched
        if not (query := self.query(table)):
            return set()
        read = {self.names[name] for name in query.tables if name in self.names}
        people = (self.person_source(name) for name in read if query.wants_person_id(name))
        return read | {source for source in people if source and self.runs_after_stitch(table)}

    def upstream(self, table: str) -> set[str]:
        """The tables that this one is made from, directly or not."""
        found: set[str] = set()
        pending = [table]
        while pending:
            fresh = self.inputs(pending.pop()) - found
            found |= fresh
            pending += fresh
        return found

    def in_order(self, tables: Iterable[str]) -> list[str]:
        """Each table after those of `tables` that it reads. A cycle raises graphlib's CycleError."""
        chosen = set(tables)
        graph = {name: sorted(self.inputs(name) & chosen) for name in sorted(chosen)}
        return list(TopologicalSorter(graph).static_order())

    def columns(self, table: str) -> Columns:
        """The table's stored columns, internal ones included. None if only running its query can tell."""
        if table not in self._columns:
            self._columns[table] = None  # Ends a cycle.
            self._columns[table] = self._find_columns(table)
        return self._columns[table]

    def adds_person_id(self, query: Query, table: str, columns: list[str]) -> bool:
        """Whether a query that runs after Stitch sees a `person_id` beside these stored columns of the table."""
        return bool(self.person_source(table)) and PERSON_ID not in lowered(columns) and query.wants_person_id(table)

    def scopes(self, reader: str, query: Query) -> Scopes:
        """The columns that the query of the table `reader` can see."""

        def visible(lower_name: str) -> Columns:
            table = self.names.get(lower_name, "")
            columns = self.columns(table)
            if columns is not None and self.runs_after_stitch(reader) and self.adds_person_id(query, table, columns):
                return [*columns, PERSON_ID]
            return columns

        return Scopes(visible)

    def _find_columns(self, table: str) -> Columns:
        if table in self.project.feeds:
            return [*self.project.feeds[table].columns, *_PROVENANCE]
        if table in self._event_tables:
            return list(self._event_tables[table].columns)
        if table == "customer_360":
            return customer_360_columns(self.project)
        if table in self._consent_tables:
            return list(STATEMENT_COLUMNS if table == STATEMENTS else ANSWER_COLUMNS)
        if query := self.query(table):
            return self.scopes(table, query).outputs(query.tree)
        return _STITCH_COLUMNS.get(table)


def _read(path: Path) -> Query | QueryError:
    try:
        return Query.read(path)
    except QueryError as error:
        return error
