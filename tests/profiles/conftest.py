import polars as pl
import pyarrow as pa
import pytest

from seamline.lake.blocklist import BLOCKED_CELLS_FOLDER
from seamline.profiles.step import refresh
from tests.support.tables import put


class People:
    """Loads feeds for real, but says by hand who is who, so that no test depends on Stitch's judgement.

    A record's id starts with its person's id: `a1` and `a2` are both the person `a`.
    """

    def __init__(self, workspace):
        self.workspace = workspace
        self._feeds = []

    def feed(self, name, columns, *rows, settings=""):
        """`columns` gives each column after `id` as `name:tag` or `name:tag:type`."""
        parts = [(*column.split(":"), "string")[:3] for column in columns.split()]
        declared = "".join(f", {column}: {{type: '{kind}', tag: [{tag}]}}" for column, tag, kind in parts)
        self._feeds.append(
            f"  {name}: {{courier: office, files: {name}.csv, key: id, columns: {{id: string{declared}}}, {settings}}}"
        )
        self.workspace.write(f"drops/{name}.csv", "\n".join([",".join(["id", *(p[0] for p in parts)]), *rows, ""]))

    def build(self, settings="", keys=()):
        """The customer 360 by person. `keys` are the rows of `person_keys`."""
        head = ["name: test", "couriers: {office: {url: drops}}", "feeds:"]
        self.workspace.configure("\n".join([*head, *self._feeds, settings]))
        self.workspace.run(through="load")
        stitched = [table.name for table in self.workspace.context().project.tagged_tables if table.is_stitched]
        members = [(name, key, key[0]) for name in stitched for (key,) in self.workspace.rows(name, "id")]
        put(self.workspace, "identities", _text_table(members, "source_table", "record_key", "person_id"))
        put(self.workspace, "person_keys", _text_table(keys, "namespace", "value", "person_id"))
        return self.refresh()

    def with_junk(self, table, column, *keys):
        """The customer 360 once Stitch has found these records' cells to be junk."""
        identities = self.workspace.context().lake.table("identities")
        change = identities.change(identities.schema)
        with identities.store.create(f"{change.state_folder}/{BLOCKED_CELLS_FOLDER}/0.parquet") as file:
            pl.DataFrame({"source_table": table, "record_key": keys, "column": column}).write_parquet(file)
        change.commit(keep=identities.parts)
        return self.refresh()

    def refresh(self):
        self.outcome = refresh(self.workspace.context())
        rows = self.workspace.rows("customer_360")
        assert len({row["person_id"] for row in rows}) == len(rows)
        return {row["person_id"]: row for row in rows}


def _text_table(rows, *names):
    return {name: pa.array([row[number] for row in rows], pa.string()) for number, name in enumerate(names)}


@pytest.fixture
def people(workspace):
    return People(workspace)
