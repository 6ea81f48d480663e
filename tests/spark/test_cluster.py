import io
import json
import os
import pickle
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from pyspark import TaskContext, cloudpickle

from seamline.engine import open_engine
from seamline.engine.spark import executor
from seamline.engine.spark.backend import _VERSIONS
from seamline.errors import ConfigError, DataError
from seamline.lake.holds import HeldError
from tests.support.engines import check_stages

pytestmark = pytest.mark.server

ROWS = pa.table(
    {
        "id": [1, 2, 3],
        "odd `name`.x": ["é", None, ""],
        "at": pa.array([datetime(2025, 3, 9, 7, tzinfo=UTC), None, datetime(1500, 1, 1, tzinfo=UTC)]),
        "on": [date(1, 1, 1), date(2025, 1, 1), None],
        "paid": pa.array([Decimal("1.50"), None, Decimal("-2.00")], pa.decimal128(10, 2)),
        "list": [["a"], [], None],
    }
)
COUNTS = pa.schema([("rows", pa.int64())])


@pytest.fixture
def context(workspace, spark_cluster):
    workspace.configure(f"name: shop\nengine: {spark_cluster.url}")
    return workspace.context()


def publish(context, rows):
    change = context.lake.table("source").change(rows.schema)
    for batch in rows.to_batches(max_chunksize=2):
        change.write([batch])
    return change.commit()


@pytest.mark.parametrize("lake", ["folder_url", "s3_url"])
def test_a_table_goes_through_the_cluster_unchanged_and_in_order(workspace, spark_cluster, request, lake):
    workspace.configure(
        json.dumps({"name": "shop", "engine": spark_cluster.url, "lake": request.getfixturevalue(lake)})
    )
    context = workspace.context()
    source, copy = publish(context, ROWS), context.lake.table("copy")
    change = copy.change(source.schema)
    with open_engine(context) as cluster:
        kept = cluster.write_frame(cluster.read_frame(source, ROWS.column_names), cluster.scratch, source.schema)
        frame = cluster.as_frame(cluster.read_parts(kept, pl.DataFrame(ROWS).clear()), source.schema)
        change.added += cluster.write_frame(frame, copy.folder, change.schema)
    assert pa.Table.from_batches(change.commit().batches()).to_pylist() == ROWS.to_pylist()
    assert not list(context.lake.store.walk("scratch"))


@pytest.mark.parametrize("shards", [1, 3])
def test_rows_reach_their_shards_in_the_order_sent(context, shards):
    check_stages(context, shards)


def test_functions_run_on_items(context):
    with open_engine(context) as cluster:
        assert cluster.gather(["a", "b", "c"], str.upper) == ["A", "B", "C"]
        nothing = cluster.as_frame(cluster.of(pl.DataFrame(COUNTS.empty_table())), COUNTS)
        assert cluster.write_frame(nothing, cluster.scratch, COUNTS) == []


def test_a_task_that_dies_after_writing_adds_nothing_twice(context):
    source, copy = publish(context, ROWS), context.lake.table("copy")
    with open_engine(context) as cluster:
        write = executor.writer(cluster.lake, copy.folder, source.schema)

        def write_and_die_once(batches):
            parts = write(batches)
            if not TaskContext.get().attemptNumber():
                os._exit(1)
            return parts

        (parts,) = cluster.each(cluster.read(source), write_and_die_once)
    assert sum(part.rows for part in parts) == 3
    assert len(list(context.lake.store.walk(copy.folder))) == 2 * len(parts)


def test_what_a_function_closes_over_is_not_in_the_plan(context):
    secret = "a passphrase of some length"
    with open_engine(context) as cluster:
        rows = cluster.spread([0], lambda _: [pl.DataFrame({"rows": [len(secret)]})], pl.DataFrame(), 1)
        frame = cluster.as_frame(rows, COUNTS)
        assert secret.encode() not in frame._plan.to_proto(cluster.spark.client).SerializeToString()
        assert frame.first().rows == len(secret)


@pytest.mark.parametrize(("stated", "partitions"), [("12", 12), ("auto", 200)])
def test_the_clusters_number_of_partitions_may_be_left_to_its_platform(context, monkeypatch, stated, partitions):
    with open_engine(context) as cluster, monkeypatch.context() as patch:
        patch.setattr(type(cluster.spark.conf), "get", lambda *_: stated)  # Apache Spark itself refuses `auto`.
        assert cluster.partitions == partitions


def test_our_errors_arrive_as_themselves(context):
    def hold(_):
        raise HeldError("it is held", "Accept it.", stage="parse", file="a.csv")

    with pytest.raises(HeldError, match=r"^parse: a.csv: it is held. Accept it.$"), open_engine(context) as cluster:
        cluster.gather([0], hold)


def test_other_errors_quote_no_value_here_or_in_the_clusters_logs(context, spark_cluster):
    with pytest.raises(DataError, match="ValueError") as caught, open_engine(context) as cluster:
        cluster.gather(["bob@private.example"], int)
    assert "bob@private" not in str(caught.value)
    assert not spark_cluster.mentions("bob@private")


def test_a_panic_in_polars_quotes_no_value_either(context, spark_cluster):
    def panic(value):
        raise pl.exceptions.PanicException(f"byte 3 is inside a letter of `{value}`")

    with pytest.raises(DataError, match="PanicException"), open_engine(context) as cluster:
        cluster.gather(["kim@private.example"], panic)
    assert not spark_cluster.mentions("kim@private")


def test_executors_with_another_version_are_refused(context, monkeypatch):
    monkeypatch.setitem(_VERSIONS, "seamline", "9.9")
    with (
        pytest.raises(ConfigError, match=r"executors have seamline \d.*Install seamline==9\.9"),
        open_engine(context) as cluster,
    ):
        cluster.gather([0], str)


def test_executors_without_seamline_can_say_so(context):
    """What they are sent first must need nothing of ours to be unpickled."""
    with open_engine(context) as cluster:
        sent = cloudpickle.dumps(cluster._task(str, COUNTS))

    class WithoutSeamline(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("seamline")
            return super().find_class(module, name)

    assert callable(WithoutSeamline(io.BytesIO(sent)).load())


def test_a_folder_that_executors_cannot_see_is_refused(context):
    def look(_):
        with lake():
            pass

    with open_engine(context) as cluster:
        lake = cluster.lake
        Path(context.lake.store.uri("lake.json")).unlink()
        with pytest.raises(ConfigError, match="executors cannot see this folder"):
            cluster.gather([0], look)
