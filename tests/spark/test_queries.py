"""`seamline sql` and SQL tables on Apache Spark itself."""

import pyarrow as pa
import pytest

from seamline.engine.spark import client
from seamline.profiles.step import refresh
from tests.support.tables import declare, put, query

pytestmark = pytest.mark.server


@pytest.fixture
def shop(workspace, spark_cluster):
    declare(workspace, "items", settings=f"engine: {spark_cluster.url}\ntimezone: Asia/Tokyo")
    tags = pa.array([[("a", "2")], [("a", "1")]], pa.map_(pa.string(), pa.string()))
    put(workspace, "items", {"id": ["ann@private.example", "b"], "tags": tags, "_row": [1, 2]})
    return workspace


def test_spark_gets_the_query_as_written_but_for_the_clock_and_internal_columns(shop):
    text = """
        WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 2)
        SELECT *, unix_timestamp() AS now, regexp_count(id, '(?<=^b*)b') AS bs, hour(timestamp_seconds(0)) AS hour
        FROM Items JOIN r ON n = _row WHERE _row = 2
    """
    (row,) = query(shop, text, "--day", "1970-01-02")
    assert row == {"id": "b", "tags": {"a": "1"}, "n": 2, "now": 15 * 3600, "bs": 1, "hour": 9}


def test_a_mistake_is_named_and_a_bad_value_is_not(shop, monkeypatch, caplog):
    monkeypatch.setattr(client.logger, "disabled", False)  # As in an Airflow task.
    monkeypatch.setattr(client.logger, "handlers", [caplog.handler])
    assert "Cannot resolve routine `nope`" in shop.seamline("sql", "SELECT nope(id) FROM items", code=2).err
    shop.write("sql/database/numbers.sql", "SELECT int(id) AS n FROM items")
    shop.write("sql/database/maps.sql", "SELECT tags FROM items")
    project = (shop.root / "seamline.yaml").read_text()
    exported = "destinations: {crm: {url: out}}\nexports: {m: {table: maps, destination: crm, path: m.json}}"
    shop.configure(f"{project}\n{exported}")
    (warning,) = refresh(shop.context()).warnings
    assert "met a value that cannot be cast. Use try_cast" in warning
    assert "ann@private" not in warning + caplog.text
    assert shop.context().lake.table("maps").scan().collect()["tags"].to_list() == [{"a": "1"}, {"a": "2"}]
