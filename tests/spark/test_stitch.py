"""Stitch on Apache Spark. tests/stitch/test_shards.py has the cases that need no cluster to go wrong."""

from collections import Counter

import pytest

from seamline.stitch.sharded import run
from tests.support.engines import Engines, messy, next_day

pytestmark = pytest.mark.server


def snapshot_bytes(lake):
    return b"".join(path.read_bytes() for path in lake.glob("state/identities/*/snapshot/*"))


def test_two_days_give_the_embedded_engines_clusters_and_ids_though_a_worker_is_lost(
    workspace, spark_cluster, monkeypatch
):
    monkeypatch.setattr(run, "SHARD_RECORDS", 1000)
    engines, rows = Engines(workspace, spark_cluster.url), messy()
    first = engines.stitch(rows)
    regular, *chains = sorted(Counter(person for _, _, person, *_ in first["identities"]).values(), reverse=True)[:3]
    assert regular > 850
    assert chains == [300, 300]
    assert len(list(engines.lake.glob("state/identities/*/snapshot/rows-*"))) == 3

    with spark_cluster.losing_a_worker(at_task=7):
        second = engines.stitch(next_day(rows, 60))
    counts = second["outcome"].counts
    assert not counts["refitted"]
    assert min(counts["split"], counts["retired"]) > 0
    assert not list(engines.lake.glob("scratch/*/*"))

    table, key, person, *_ = second["identities"][0]
    assert key in workspace.seamline("person", person).out
    assert person in workspace.seamline("explain", f"{table}:{key}", f"{table}:{key}").out
    assert "till@shop.example" in workspace.seamline("quality").out

    owners = Counter(row.get("email") for row in next_day(rows, 60))
    email = next(row["email"] for row in next_day(rows, 60) if row.get("email") and owners[row["email"]] == 1).lower()
    assert email.encode() in snapshot_bytes(engines.lake)
    workspace.seamline("forget", "--email", email, "--yes")
    assert email.encode() not in snapshot_bytes(engines.lake)
    assert set(workspace.rows("identities", "source_table", "record_key", "person_id")) < {
        row[:3] for row in second["identities"]
    }
