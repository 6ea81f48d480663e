"""Landed files go whole, and everyone else's rows in them stay."""

import gzip
import json
import pickle
import zipfile

import pyarrow as pa
import pytest

from seamline.config.plan import Step
from seamline.errors import TransientError
from seamline.lake.erasures import Suppression
from seamline.privacy.filter import ErasureFilter, roles_of
from seamline.runner.steps import run_step
from tests.support.recorder import recording
from tests.support.shop import HEADER, MINA, OTTO, ZELDA, feed
from tests.support.traces import traces

EMAIL = ("--email", "zelda.q@mail.example")


def landed(shop):
    return sorted(path.read_text().splitlines()[1][:2] for path in (shop.lake / "landed").rglob("*") if path.is_file())


def test_only_the_files_that_hold_them_go_now_and_later(shop):
    shop.run(1, OTTO, ZELDA)
    shop.run(2, MINA)
    shop.drop(3, f"{OTTO},zelda.q@mail.example", header=f"{HEADER},spouse")
    shop.run(3)
    assert "2 landed files deleted" in shop.forget(*EMAIL).out
    shop.run(4, OTTO, ZELDA)
    shop.drop(5, f"{OTTO},zelda.q@mail.example", header=f"{HEADER},spouse")
    shop.run(5)
    assert landed(shop) == ["c3"]
    assert "load customers: nothing new" in shop.run(4, OTTO, ZELDA).out
    assert landed(shop) == ["c3"]


def test_a_feed_can_be_retyped_after_its_files_have_gone(shop):
    shop.configure(zip_type="integer", customers="delete: {last: GONE}")
    shop.run(
        1, ZELDA, OTTO.replace("10001", "N1 9GU"), MINA, "c3,,GONE,,,,,", "c4,,GONE,,,,,", MINA.replace("c3", "c4")
    )
    shop.forget(*EMAIL)
    shop.configure(customers="delete: {last: GONE}")
    result = shop.workspace.seamline("reload", "customers")
    assert "6 read = 3 loaded + 2 superseded + 0 rejected + 1 suppressed" in result.out
    assert "read from history" in result.err
    assert shop.rows("id", "zip") == [("c2", "N1 9GU"), ("c4", "60601")]


def test_a_snapshots_unchanged_part_is_fetched_again(feed):
    feed.configure("courier: office, files: 'part*.csv', load: truncate")
    feed.drop("part1.csv", "1,zelda.q@mail.example", "2,b")
    feed.drop("part2.csv", "3,c")
    feed.run(1)
    feed.workspace.seamline("forget", *EMAIL, "--yes")
    feed.drop("part2.csv", "3,changed")
    feed.run(2)
    assert feed.rows == ["2,b", "3,changed"]
    assert len(list((feed.workspace.root / "lake/landed/items").iterdir())) == 2


def test_a_file_that_waits_loads_before_it_goes(shop):
    shop.run(1, ZELDA)
    shop.drop(2, ZELDA, OTTO)
    for step in (Step("fetch", "customers", "office"), Step("parse", "customers")):
        run_step(shop.workspace.context("2025-01-02"), step)
    (shop.workspace.root / "drops/customers_20250102.csv").unlink()
    shop.forget(*EMAIL)
    assert shop.traces("Zelda") == {}
    assert shop.keys == ["c2"]


def test_a_file_that_cannot_load_goes_and_is_fetched_again(shop):
    shop.run(1, ZELDA)
    shop.drop(2, ZELDA, OTTO, header=HEADER.replace("zip", "postcode"))
    shop.run(2, code=1)
    shop.forget(*EMAIL)
    assert shop.traces("Zelda") == {}
    shop.configure(zip_type="string, header: [zip, postcode]")
    shop.run(2)
    assert (shop.keys, shop.traces("Zelda")) == (["c2"], {})


def test_a_later_file_that_fails_is_kept_only_if_it_does_not_hold_them(shop):
    shop.forget(*EMAIL)
    for day, row in ((1, OTTO), (2, ZELDA)):
        shop.workspace.write(f"drops/customers_2025010{day}.csv", f"{HEADER}\n{row}\nc9,Zoë,,,,,,\n".encode("cp1252"))
        said = shop.run(day, code=1).err
    assert "no copy of 1 file" in said
    assert (shop.traces("Zelda"), len(shop.traces("Otto"))) == ({}, 1)
    shop.configure(customers="read: {encoding: cp1252}")
    shop.run(2, through="load")
    assert shop.keys == ["c2", "c9"]


def test_a_held_snapshot_that_holds_them_goes_and_can_be_accepted(shop):
    shop.configure(customers="load: truncate")
    shop.run(1, ZELDA, *(f"k{number},,,,,,," for number in range(1000)), through="load")
    shop.forget(*EMAIL)
    shop.run(2, ZELDA, OTTO, through="load", code=1)
    assert shop.traces("Zelda") == {}
    shop.workspace.seamline("accept", "customers")
    shop.run(2, through="load")
    assert (shop.keys, shop.traces("Zelda")) == (["c2"], {})


def test_an_archive_goes_though_its_feed_reads_only_another_member(shop):
    shop.configure(feeds=feed("shops", "id: string", "key: id, read: {members: shops.csv}").replace('.csv"', '.zip"'))
    shop.run(1, OTTO)
    for day in (1, 2):
        with zipfile.ZipFile(shop.workspace.root / f"drops/shops_2025010{day}.zip", "w") as archive:
            archive.writestr("shops.csv", f"id\ns{day}\n")
            archive.writestr("customers.csv", f"{HEADER}\n{ZELDA}\n")
        shop.run(day, through="load")
        shop.forget(*EMAIL)
        assert shop.traces("Zelda") == {}
    assert shop.rows("id", table="shops") == [("s1",), ("s2",)]


def test_a_feed_that_left_the_project_is_searched_too(shop):
    shop.configure(feeds=feed("leads", "id: string, email: {tag: email}, name: {tag: full-name}"))
    shop.drop(1, "1,zelda.q@mail.example,Zelda Q", "2,kofi@mail.example,Kofi", feed="leads", header="id,email,name")
    shop.run(1, ZELDA)
    shop.configure()
    assert "`leads` has left the project" in shop.forget(*EMAIL).err
    assert shop.traces("Zelda") == {}
    assert shop.rows("name", table="leads") == [("Kofi",)]


def test_suppression_can_be_sent_to_another_process(shop):
    shop.forget(*EMAIL)
    context = shop.workspace.context()
    erased = pickle.loads(
        pickle.dumps(ErasureFilter(Suppression.of(context.lake), roles_of(context.project, "customers")))
    )
    emails = ["Zelda <ZELDA.Q+x@mail.example>", None, "zelda.q@mail.example.org", "a@b.example; zelda.q@mail.example"]
    batch = pa.record_batch({"id": list("1234"), "email": emails})
    assert erased.apply(batch).kept["id"].to_pylist() == ["2", "3"]


@pytest.mark.server
def test_pulls_that_hold_them_go_and_so_does_a_cursor_that_names_them(workspace):
    rows = {"rows": [{"id": "otto@mail.example"}, {"id": "zelda.q@mail.example"}], "sync": "zelda.q@mail.example"}
    bodies = {
        "/raw.csv": gzip.compress(b"who,what\nzelda.q@mail.example,a\n"),
        "/other.csv": b"who,what\notto@mail.example,b\n",
        "/rows.json": json.dumps(rows).encode(),
    }
    with recording() as server:
        server.answer = lambda asked: (200, {}, bodies[asked.path.partition("?")[0]])
        workspace.configure(f"""
            name: pulls
            couriers:
              dump: {{url: "{server.url}/raw.csv", raw: true}}
              other: {{url: "{server.url}/other.csv", raw: true}}
              api: {{url: "{server.url}/rows.json", incremental: {{parameter: after, field: sync}}}}
            feeds:
              people: {{courier: api, read: {{row_path: rows}}, key: id, columns: {{id: string}}}}
        """)
        workspace.run("2025-01-01")
        assert len(traces(workspace.root / "lake", ["zelda"])) == 5
        workspace.seamline("forget", *EMAIL, "--yes")
        assert traces(workspace.root / "lake", ["zelda"]) == {}
        assert "so it is not kept" in workspace.run("2025-01-02").err
    assert traces(workspace.root / "lake", ["zelda"]) == {}
    assert len(list((workspace.root / "lake/landed/other").iterdir())) == 2
    assert workspace.rows("people", "id") == [("otto@mail.example",)]


@pytest.mark.server
def test_a_lake_in_a_bucket_is_erased_too(shop, s3_url):
    shop.configure(rest=f'lake: "{s3_url}"')
    shop.run(1, ZELDA, OTTO)
    shop.forget(*EMAIL)
    assert "1 suppressed" in shop.run(2, ZELDA, MINA).out
    store = shop.workspace.context().lake.store
    for entry in store.walk():
        shop.workspace.write(f"lake/{entry.path}", store.read_bytes(entry.path))
    assert (shop.keys, shop.traces("Zelda")) == (["c2", "c3"], {})


def test_a_writer_from_before_still_fails_once_a_log_with_statistics_is_cut(shop):
    shop.run(1, ZELDA, OTTO)
    stale = shop.workspace.context().lake.table("customers")
    shop.workspace.delta("customers").optimize.z_order(["id"])
    shop.workspace.delta("customers").create_checkpoint()
    shop.forget(*EMAIL)
    with pytest.raises(TransientError):
        stale.change(stale.schema).commit()
    shop.run(2, MINA)
    assert (shop.keys, shop.traces("Zelda")) == (["c2", "c3"], {})


def test_statistics_that_spark_repeats_when_it_removes_a_file_are_forgotten(shop):
    shop.run(1, ZELDA, OTTO)
    statistics = json.dumps({"numRecords": 1, "minValues": {"name": "Zelda"}})
    removal = {"path": "old.parquet", "deletionTimestamp": 2**42, "dataChange": False, "stats": statistics}
    version = shop.workspace.delta("customers").version() + 1
    shop.workspace.write(f"lake/tables/customers/_delta_log/{version:020}.json", json.dumps({"remove": removal}))
    shop.forget(*EMAIL)
    assert (shop.keys, shop.traces("Zelda")) == (["c2"], {})


def test_records_and_rejects_are_known_by_a_key_of_several_columns_or_a_loyalty_id(shop):
    columns = "store: integer, day: date, name: {tag: full-name}, mail: {tag: email}, card: {tag: loyalty-id}"
    shop.configure(feeds=feed("visits", columns, key="key: [store, day], max_bad_rows: 100%"))
    header = "store,day,name,mail,card"
    rows = [
        '1,2025-01-01,"Müller, Zoë",ZOË@bücher.example,L998',
        "01,2025-01-01,Müller,,,,,",
        "x,2025-01-01,Müller,,L998",
    ]
    shop.drop(1, *rows, "1,2025-01-02,Hans Ott,,L1", "1,2025-01-02,Hans", feed="visits", header=header)
    shop.run(1, OTTO)
    shop.forget("--email", "zoë@bücher.example")
    rows = ["2,2025-01-01,Zoe Müller,zoë@bücher.example,", "1,2025-01-01,Müller,,", "3,2025-01-01,Müller,,l998"]
    shop.drop(2, *rows, feed="visits", header=header)
    assert "3 suppressed" in shop.run(2).out
    assert shop.traces("Müller", "bücher", "L998") == {}
    assert shop.traces("1,2025-01-02,Hans")


def test_the_rows_before_and_after_hers_stay_in_a_part_of_several_batches(shop, monkeypatch):
    shop.run(1, OTTO, ZELDA, MINA)
    monkeypatch.setattr("seamline.lake.parts.BATCH_ROWS", 1)
    monkeypatch.setattr("seamline.privacy.tables._JOINED_BYTES", 0)
    shop.forget("--email", "zelda.q@mail.example")
    assert (shop.keys, shop.traces("zelda")) == (["c2", "c3"], {})
    shop.workspace.seamline("reload", "customers")
    assert shop.keys == ["c2", "c3"]
