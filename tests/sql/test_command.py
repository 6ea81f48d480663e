import io
import json
import socket
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.support.tables import declare, put, query


@pytest.fixture
def project(workspace):
    declare(workspace, "items", "unloaded", settings="timezone: America/New_York")
    rows = {
        "id": ["02134", "ann@secret.com"],
        "note": ["\x1b[2Jtwo\nlines\u202e", "=1+1"],
        "price": [Decimal("12345678901234567.50"), None],
        "at": [datetime(2025, 1, 1, 3, tzinfo=UTC), None],
        "_row": [7, 8],
    }
    put(workspace, "items", rows)
    return workspace


def test_a_table_is_aligned_and_cannot_drive_the_terminal(project):
    assert project.seamline("sql", "SELECT note, price, '王' AS w, 1 + 1 FROM items ORDER BY id").out.splitlines() == [
        "note                                    price  w   1 + 1",
        "-----------------------  --------------------  --  -----",
        r"\x1b[2Jtwo\nlines\u202e  12345678901234567.50  王      2",
        "=1+1                                     NULL  王      2",
    ]


def test_csv_keeps_text_as_text(project):
    printed = project.seamline("sql", "SELECT id, note, at, array(-1) a FROM items WHERE _row = 8", "--format", "csv")
    assert printed.out == "id,note,at,a\nann@secret.com,'=1+1,,[-1]\n"
    assert "1 cell" in printed.err
    assert project.seamline("sql", "SELECT id FROM items WHERE false", "--format", "csv").out == "id\n"


def test_jsonl_is_exact_and_keeps_columns_of_one_name(project):
    printed = project.seamline("sql", "SELECT id, price, at, id FROM items WHERE _row = 7", "--format", "jsonl").out
    assert printed == '{"id":"02134","price":12345678901234567.50,"at":"2025-01-01T03:00:00Z","id_2":"02134"}\n'


def test_look_around_runs_quietly(project):
    printed = project.seamline(
        "sql", "SELECT regexp_extract(id, '(?<=@).*', 0) a FROM items ORDER BY 1", "--format", "csv"
    )
    assert (printed.out, printed.err) == ('a\n""\nsecret.com\n', "")


def test_many_rows_stream_in_order(project):
    printed = project.seamline("sql", "SELECT id FROM range(30000) ORDER BY id DESC", "--format", "csv").out
    assert printed.split() == ["id", *map(str, reversed(range(30000)))]


def test_internal_columns_are_there_only_by_name(project):
    assert list(query(project, "SELECT * FROM items")[0]) == ["id", "note", "price", "at"]
    assert list(query(project, "SELECT * FROM items WHERE _row = 7")[0]) == ["id", "note", "price", "at"]
    assert list(query(project, "SELECT i.*, _row FROM items i")[0]) == ["id", "note", "price", "at", "_row"]


def test_the_clock_is_the_start_of_the_day_in_the_projects_zone(project):
    clocks = "current_date, curdate(), now(), current_timestamp, localtimestamp(), unix_timestamp(), date(at)"
    (row,) = query(project, f"SELECT {clocks} FROM items WHERE at IS NOT NULL", "--day", "2024-07-04")
    midnight = "2024-07-04T04:00:00Z"
    assert list(row.values()) == [
        *("2024-07-04", "2024-07-04", midnight, midnight, "2024-07-04T00:00:00", 1720065600, "2024-12-31")
    ]


def test_tables_can_be_listed_and_described_and_a_query_can_come_from_stdin(project, monkeypatch):
    assert query(project, "show tables;") == [{"table": "items", "rows": 2}]
    assert query(project, "DESCRIBE Items")[2] == {"column": "price", "type": "decimal(19,2)"}
    monkeypatch.setattr("sys.stdin", io.StringIO("-- How many?\nSELECT count(*) AS n FROM items"))
    assert query(project, "-") == [{"n": 2}]


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("DELETE FROM items", 2, "only a query that reads"),
        ("CREATE TABLE x AS SELECT 1", 2, "only a query that reads"),
        ("INSERT OVERWRITE DIRECTORY 'out' SELECT 1", 2, "only a query that reads"),
        ("SET x = 1", 2, "only a query that reads"),
        ("SELECT 1; DROP TABLE items", 2, "more than one statement"),
        ("SELECT * FROM text.`seamline.yaml`", 2, "reads only the project's tables"),
        ("SELECT * FROM itmes", 2, "Did you mean `items`?"),
        ("SELECT prise FROM items", 2, "Did you mean `price`?"),
        ("SELECT id FROM items a, items b", 2, "several tables have a column `id`"),
        ("SELECT nonesuch(id) FROM items", 2, "no function `nonesuch`"),
        ("SELECT * FROM unloaded", 1, "has not been made yet"),
        ("SELECT cast(id AS int) FROM items", 1, "Use try_cast"),
        ("SELECT to_date(id, 'yyyy') FROM items WHERE _row = 8", 1, "not a valid date"),
        ("SELECT raise_error(id) FROM items WHERE _row = 8", 1, "not shown"),
    ],
)
def test_a_mistake_is_explained_without_customer_values(project, text, code, message):
    before = project.versions()
    error = project.seamline("sql", text, code=code).err
    assert message in error
    assert "secret" not in error
    assert project.versions() == before


def test_a_long_chain_of_conditions_runs(project):
    conditions = " OR ".join(f"1 = {number}" for number in range(700))
    assert query(project, f"SELECT count(*) AS n FROM items WHERE {conditions}") == [{"n": 2}]


def test_no_exception_behind_a_failure_holds_a_value(project):
    with pytest.raises(Exception, match="cannot be cast") as raised:
        project.seamline("--debug", "sql", "SELECT cast(id AS int) FROM items")
    assert (raised.value.__cause__, raised.value.__context__) == (None, None)


def test_the_engine_refuses_a_second_client(tmp_path):
    from seamline.sql.engines.sail import embedded_spark

    with embedded_spark(tmp_path) as spark:
        port = int(spark.client._builder.endpoint.rpartition(":")[2])
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port), timeout=5)
        assert spark.sql("SELECT 1").collect()[0][0] == 1


def test_naming_an_internal_column_does_not_bring_it_in_elsewhere(workspace):
    declare(workspace, "order")
    put(workspace, "order", {"id": ["a", "a"], "_row": [1, 2]})
    assert query(workspace, "SELECT struct(*) AS s FROM order WHERE _row = 1") == [{"s": {"id": "a"}}]
    assert query(workspace, "SELECT count(DISTINCT *) AS n FROM order WHERE _row > 0") == [{"n": 1}]
    joined = workspace.seamline("sql", "SELECT * FROM order a NATURAL JOIN order b WHERE a._row = 1", code=2)
    assert "USING" in joined.err


def test_an_index_may_be_computed_and_an_overflow_is_named(workspace):
    declare(workspace, "items")
    put(workspace, "items", {"id": ["a@x", "b", None], "n": [2, 2, 2]})
    last = "split(id, '@')[size(split(id, '@')) - 1]"
    rows = query(workspace, f"SELECT {last} AS last, map('b', 1)[id] AS found FROM items ORDER BY id")
    assert [tuple(row.values()) for row in rows] == [(None, None), ("x", None), ("b", 1)]
    for text, cause in [("array(1, 2)[-n]", "the query "), ("n * 9223372036854775807", "too large for its type")]:
        assert cause in workspace.seamline("sql", f"SELECT {text} FROM items", code=1).err


def test_the_engine_starts_under_python_dash_c(workspace):
    workspace.configure("name: test")
    script = "from seamline_cli.main import main; main(['sql', 'SELECT 1 + 1 AS two', '--format', 'jsonl'])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == {"two": 2}
