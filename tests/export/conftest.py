import json
from datetime import date

import pyarrow as pa
import pytest

from seamline.config.project import BUILT_IN_TABLES
from seamline.errors import SeamlineError
from seamline.export.step import export


class Exporter:
    """A project with one export, `people`, of tables that the test puts straight into the lake."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.out = workspace.root / "out"
        self.configure(path="people.csv")

    def configure(self, *, to=None, project=None, **settings):
        destination = (
            to if to and to.keys() & {"database", "dynamodb", "http", "segment"} else {"url": "out", **(to or {})}
        )
        export = {"table": "people", "destination": "crm", **settings}
        project = {"name": "acme", "destinations": {"crm": destination}, **(project or {})}
        for table in [export["table"]] if isinstance(export["table"], str) else export["table"]:
            if table not in (*BUILT_IN_TABLES, *project.get("feeds", ())):
                self.workspace.write(f"sql/segments/{table}.sql", "SELECT 1 AS id")
        self.workspace.configure(json.dumps({**project, "exports": {"people": export}}, indent=2))

    def put(self, rows=None, /, name="people", **columns):
        rows = pa.table(columns) if rows is None else rows
        change = self.workspace.context().lake.table(name).change(rows.schema)
        change.write([rows])
        change.commit()

    def run(self, day=1):
        return export(self.workspace.context(str(date(2025, 1, day))), "people")

    def send(self, rows=None, /, **settings):
        self.configure(**settings)
        self.put(rows)
        return self.run()

    def fail_at(self, path, day=1):
        """Run with a folder in the way of one file."""
        (self.out / path).mkdir(parents=True)
        with pytest.raises(SeamlineError):
            self.run(day)
        (self.out / path).rmdir()

    def files(self):
        return sorted(str(path.relative_to(self.out)) for path in self.out.rglob("*") if path.is_file())

    def parts(self):
        return [name for name in self.files() if not name.rpartition("/")[2].startswith("_")]

    def read(self, path="people.csv"):
        return (self.out / path).read_bytes()

    def lines(self, path="people.csv"):
        return self.read(path).decode().splitlines()

    def manifest(self, folder=""):
        return json.loads((self.out / folder / "_people.manifest.json").read_bytes())


@pytest.fixture
def exporter(workspace):
    return Exporter(workspace)
