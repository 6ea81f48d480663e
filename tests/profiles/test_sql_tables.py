import subprocess
import sys

import pytest

from seamline.errors import ConfigError, DataError
from seamline.profiles.step import refresh
from seamline.sql.tables.builder import build_domain
from tests.support.tables import declare, put, query


@pytest.fixture
def project(workspace):
    declare(workspace, "items", "other")
    put(workspace, "items", {"id": ["1", "2", "3"], "_row": [1, 2, 3]})
    put(workspace, "other", {"id": ["x"]})
    return workspace


def rebuilt(workspace, day="2025-01-01"):
    before = workspace.versions()
    refresh(workspace.context(day))
    return {name for name, version in workspace.versions().items() if before.get(name) != version}


def holds(workspace):
    return {hold.table: hold.reason for hold in workspace.context().lake.holds.waiting()}


def test_tables_are_built_in_the_order_that_their_queries_need(project):
    project.write("sql/domain/Clean.sql", "SELECT * FROM items WHERE id <> '1'")
    project.write("sql/database/a.sql", "WITH a AS (SELECT * FROM Z) SELECT count(*) AS n FROM a")
    project.write("sql/segments/z.sql", b"\xef\xbb\xbf-- Saved on Windows.\r\nSELECT id FROM clean; -- done\r\n")
    assert build_domain(project.context()).summary == "Clean 2 rows"
    assert refresh(project.context()).summary == "z 2 rows, a 1 row"
    assert project.rows("a") == [{"n": 2}]
    assert project.context().lake.table("Clean").schema.names == ["id"]


def test_a_table_is_rebuilt_only_for_its_inputs_its_text_or_its_day(project):
    project.write("sql/database/plain.sql", "SELECT id FROM items")
    project.write("sql/database/dated.sql", "SELECT current_date() AS day FROM other")
    project.write("sql/segments/later.sql", "SELECT id FROM plain")
    assert rebuilt(project) == {"plain", "dated", "later"}
    assert rebuilt(project) == set()
    assert rebuilt(project, "2025-01-02") == {"dated"}
    assert str(project.rows("dated")[0]["day"]) == "2025-01-02"
    put(project, "items", {"id": ["4"]})
    assert rebuilt(project, "2025-01-02") == {"plain", "later"}
    project.write("sql/segments/later.sql", "SELECT id, 1 AS one FROM plain")
    assert rebuilt(project, "2025-01-02") == {"later"}


def test_the_engine_is_not_loaded_when_nothing_needs_building(project):
    project.write("sql/database/plain.sql", "SELECT id FROM items")
    refresh(project.context())
    script = """
import pathlib, sys
from seamline.profiles.step import refresh
from seamline_cli.common import open_project
print(refresh(open_project(pathlib.Path())).summary, {"pysail", "pyspark"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 unchanged set()\n"


def test_results_of_any_shape_are_stored(project):
    columns = "NULL AS nothing, array(id) AS list, map('k', 1) AS m, struct(id) AS s, 1.50 AS money, 1Y AS small"
    project.write("sql/database/shapes.sql", f"SELECT {columns} FROM other")
    project.write("sql/database/none.sql", "SELECT * FROM shapes WHERE false")
    project.write("sql/database/counted.sql", "SELECT count(list) AS n FROM none")
    assert refresh(project.context()).warnings == []
    assert query(project, "SELECT nothing, list[0] AS first, m['k'] AS k, s, money FROM shapes") == [
        {"nothing": None, "first": "x", "k": 1, "s": {"id": "x"}, "money": 1.5}
    ]
    assert project.rows("counted") == [{"n": 0}]


@pytest.mark.parametrize(
    ("checks", "ids", "reason"),
    [
        ("unique: id", ["secret", "secret", None, None], "`id` repeats in 1 of 4 rows"),
        ("unique: [[id, one]]", ["secret", "secret"], "`id, one` repeats in 1 of 2 rows"),
        ("not_null: [id]", ["secret", None], "`id` is NULL in 1 of 2 rows"),
        ("min_rows: 3", ["1", "2"], "it has 2 rows, and min_rows is 3"),
        ("max_rows: 3", list("1234"), "it has 4 rows, and max_rows is 3"),
        ("max_change: 50%", ["1"], "it went from 3 to 1 rows, and max_change is 50%"),
    ],
)
def test_a_failed_check_keeps_the_last_good_version_until_accepted(project, checks, ids, reason):
    declare(project, "items", settings=f"tables: {{guarded: {{checks: {{{checks}}}}}}}")
    project.write("sql/database/guarded.sql", "SELECT id, 1 AS one FROM items")
    project.write("sql/segments/free.sql", "SELECT id FROM items")
    refresh(project.context())
    put(project, "items", {"id": ids})
    outcome = refresh(project.context())
    assert reason in outcome.warnings[0]
    assert "secret" not in outcome.warnings[0]
    assert reason in holds(project)["guarded"]
    assert project.rows("guarded", "id") == [("1",), ("2",), ("3",)]
    assert len(list((project.root / "lake/tables/guarded").glob("*.parquet"))) == 1
    assert len(project.rows("free")) == len(ids)
    project.seamline("accept", "guarded")
    assert rebuilt(project) == {"guarded"}
    assert holds(project) == {}


def test_a_failing_query_holds_only_itself_and_quotes_no_value(project):
    file = project.write("sql/segments/broken.sql", "SELECT cast(id AS int) AS n FROM other")
    project.write("sql/segments/after.sql", "SELECT n FROM broken")
    project.write("sql/segments/fine.sql", "SELECT id FROM items")
    put(project, "other", {"id": ["ann@secret.com"]})
    outcome = refresh(project.context())
    assert outcome.counts == {"built": 1, "unchanged": 0, "held": 2}
    assert "sql/segments/broken.sql: the query met a value that cannot be cast" in holds(project)["broken"]
    assert "secret" not in str(outcome)
    assert set(holds(project)) == {"broken", "after"}
    file.write_text("SELECT try_cast(id AS int) AS n FROM other")
    (project.root / "sql/segments/after.sql").unlink()
    assert rebuilt(project) == {"broken"}
    assert holds(project) == {}


def test_a_stitched_table_with_a_broken_key_stops_the_step(project):
    declare(project, "items", settings="tables: {folk: {key: k, tags: {id: email}}}")
    project.write("sql/domain/folk.sql", "SELECT 'same' AS k, id FROM items")
    with pytest.raises(DataError, match=r"folk\.sql: the key does not identify each row \(`k` repeats in 2 of 3"):
        build_domain(project.context())


def test_a_cycle_stops_the_step_before_anything_is_built(project):
    project.write("sql/database/a.sql", "SELECT * FROM b")
    project.write("sql/database/b.sql", "SELECT * FROM a")
    with pytest.raises(ConfigError, match="cycle"):
        refresh(project.context())


def test_a_join_larger_than_the_memory_limit_spills(project, monkeypatch):
    monkeypatch.setenv("SEAMLINE_SQL_MEMORY_MB", "150")
    wide = "SELECT lpad(string(id), 400, 'x') AS text FROM range(500000)"
    project.write("sql/database/joined.sql", f"WITH w AS ({wide}) SELECT count(*) AS n FROM w a JOIN w b USING (text)")
    assert refresh(project.context()).warnings == []
    assert project.rows("joined") == [{"n": 500_000}]


@pytest.mark.server
@pytest.mark.parametrize("bucket", ["s3_url", "azure_url"])
def test_a_lake_in_a_bucket(workspace, request, bucket):
    settings = f"lake: {request.getfixturevalue(bucket)}\ntables: {{big: {{key: id}}}}"
    workspace.write("sql/database/big.sql", "SELECT id FROM items WHERE id > 1")
    declare(workspace, "items", settings=settings)
    put(workspace, "items", {"id": ["1", "2"]})
    refresh(workspace.context())
    assert query(workspace, "SELECT * FROM big") == [{"id": "2"}]


def test_columns_may_have_any_name_that_a_header_needs(project):
    project.write("sql/database/named.sql", "SELECT id AS `Total (USD)`, array() AS `a.b` FROM other")
    project.write("sql/database/nameless.sql", "SELECT upper(id) FROM other")
    project.write("sql/database/untyped.sql", "SELECT map() AS m")
    refresh(project.context())
    assert project.rows("named") == [{"Total (USD)": "x", "a.b": []}]
    assert "column 1 has no name" in holds(project)["nameless"]
    assert "an empty map has no type" in holds(project)["untyped"]
