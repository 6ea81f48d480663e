"""One version of each table, so that all the queries of a step see the same lake."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import pyarrow.parquet as pq

from seamline.engine import EmbeddedEngine, Engine, Rows
from seamline.lake import Lake, Table
from seamline.sql.lineage import Lineage
from seamline.sql.people import with_person
from seamline.sql.query import PERSON_ID


class Snapshot:
    def __init__(self, lake: Lake, lineage: Lineage) -> None:
        self.lineage = lineage
        self.lake = lake
        self._tables: dict[str, Table] = {}

    def __getitem__(self, name: str) -> Table:
        if name not in self._tables:
            self._tables[name] = self.lake.table(name)
        return self._tables[name]

    def advance(self, table: Table) -> None:
        """Move on to a version that this step has published."""
        self._tables[table.name] = table

    def with_person(self, engine: Engine, name: str, columns: Sequence[str]) -> Rows:
        """These columns of a table, the last being the `person_id` that it lacks."""
        table, tagged = self[name], self.lineage.tagged[name]
        rows = engine.read(table, [*columns[:-1], *tagged.key, *(() if tagged.is_stitched else tagged.tags)])
        found = with_person(rows, table, tagged, self[self.lineage.person_source(name) or ""])
        return found.select(*columns)

    def stage(self, name: str, folder: Path, *, add_person_id: bool) -> None:
        """Put the table's files in a new folder: the engine then needs no credentials and sees no odd paths."""
        table = self[name]
        folder.mkdir()
        if add_person_id:
            with ExitStack() as stack:
                rows = self.with_person(EmbeddedEngine(self.lake.store, stack), name, [*table.schema.names, PERSON_ID])
                for number, frame in enumerate(chain([rows.empty], rows.frames())):
                    frame.write_parquet(folder / f"{number:06}.parquet", compression="lz4", statistics=False)
        elif not table.parts:
            pq.write_table(table.schema.empty_table(), folder / "empty.parquet")
        else:
            for number, part in enumerate(table.parts):
                self._fetch(part.path, folder / f"{number:06}.parquet")

    def _fetch(self, path: str, target: Path) -> None:
        if self.lineage.project.lake.scheme == "file":
            target.symlink_to(Path(self.lineage.project.lake.path, path))
            return
        with self.lake.store.open(path) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy, 8 << 20)
