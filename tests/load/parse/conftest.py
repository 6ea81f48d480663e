import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


class Loader:
    """One feed, `t`, that takes every file in the folder of its day."""

    def __init__(self, workspace):
        self.workspace = workspace

    def declare(self, columns, courier="{url: drops}", **settings):
        feed = {"courier": "c", "files": "{{day|format:'yyyy-MM-dd'}}/*", "key": "id", "columns": columns} | settings
        self.workspace.configure(f"name: test\ncouriers: {{c: {courier}}}\nfeeds: {{t: {json.dumps(feed)}}}\n")

    def load(self, files, day="2025-01-01", code=0):
        """`files` is the content of a CSV, or contents by name."""
        for name, content in (files if isinstance(files, dict) else {"a.csv": files}).items():
            self.workspace.write(f"drops/{day}/{name}", _parquet(content) if isinstance(content, pa.Table) else content)
        return self.workspace.run(day, through="load", code=code)

    def load_values(self, column, values, code=0, **settings):
        """Load one column, `v`, from a CSV of these texts or from a Parquet file of this array."""
        self.declare({"id": "integer", "v": column}, **{"max_bad_rows": "100%"} | settings)
        if isinstance(values, pa.Array):
            return self.load({"a.parquet": pa.table({"id": range(len(values)), "v": values})}, code=code)
        text = io.StringIO()
        csv.writer(text).writerows([("id", "v"), *enumerate(values)])
        return self.load(text.getvalue().encode(), code=code)

    def cast(self, column, values, **settings):
        """What each value became; for a rejected one, "! " and the reason."""
        self.load_values(column, values, **settings)
        results = dict(self.rows("id", "v"))
        results |= {int(json.loads(reject["text"])["id"]): f"! {reject['reason']}" for reject in self.rejects()}
        return [results[place] for place in range(len(values))]

    def check(self, column, cases, **settings):
        """`cases` maps each text to its value, or to "! " and the start of the reason that it is rejected for."""
        results = dict(zip(cases, self.cast(column, list(cases), **settings), strict=True))
        for text, expected in cases.items():
            if str(expected).startswith("! ") and str(results[text]).startswith(expected):
                results[text] = expected
        assert results == cases

    def rows(self, *columns):
        return self.workspace.rows("t", *columns)

    def rejects(self):
        rows = [row for part in self.written("rejects") for row in pq.read_table(part).to_pylist()]
        return sorted(rows, key=lambda row: (row["file"], row["row"]))

    def written(self, *folders):
        lake = self.workspace.root / "lake"
        return [path for folder in folders or ("history", "rejects") for path in lake.glob(f"{folder}/**/*.*")]


def _parquet(table):
    content = io.BytesIO()
    pq.write_table(table, content)
    return content.getvalue()


@pytest.fixture
def loader(workspace):
    return Loader(workspace)
