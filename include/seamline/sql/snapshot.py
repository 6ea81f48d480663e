"""One version of each table, so that all the queries of a step see the same lake."""

from collections.abc import Iterable, Sequence

from seamline.engine import Engine, Rows
from seamline.errors import DataError
from seamline.lake import Lake, Table
from seamline.sql.lineage import Lineage
from seamline.sql.people import with_person


class Snapshot:
    def __init__(self, lake: Lake, lineage: Lineage) -> None:
        self.lineage = lineage
        self.lake = lake
        self._tables: dict[str, Table] = {}

    def __getitem__(self, name: str) -> Table:
        if name not in self._tables:
            self._tables[name] = self.lake.table(name)
        return self._tables[name]

    def require(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            if not self[name].exists:
                raise DataError(f"the table `{name}` has not been made yet", "Run the steps before this one first.")

    def advance(self, table: Table) -> None:
        """Move on to a version that this step has published."""
        self._tables[table.name] = table

    def with_person(self, engine: Engine, name: str, columns: Sequence[str]) -> Rows:
        """These columns of a table, the last being the `person_id` that it lacks."""
        table, tagged = self[name], self.lineage.tagged[name]
        rows = engine.read(table, [*columns[:-1], *tagged.key, *(() if tagged.is_stitched else tagged.tags)])
        found = with_person(rows, table, tagged, self[self.lineage.person_source(name) or ""])
        return found.select(*columns)
