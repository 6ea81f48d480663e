import json
import random
import re
from datetime import datetime, timedelta

import pytest

from seamline.config.plan import Step
from seamline.runner.steps import run_step
from seamline_example.sample.reviews_api import make_reviews, serve_reviews

pytestmark = pytest.mark.server


class Changing:
    """An API whose rows change an hour apart, and which is asked `since`."""

    def __init__(self, api, pulling):
        self.rows, self.now, self.api = {}, datetime(2024, 1, 1), api
        api.answer = lambda asked: [row for row in self.rows.values() if row["at"] >= asked.query.get("since", "")]
        self.courier = f"url: {api.url}, retries: 0, incremental: {{parameter: since, column: at}}"
        pulling.configure(self.courier)

    def put(self, key, value, after=timedelta(hours=1)):
        self.now += after
        self.rows[key] = {"id": key, "value": value, "at": f"{self.now.isoformat()}Z"}

    @property
    def since(self):
        return self.api.asked[-1].query.get("since")


@pytest.fixture
def source(api, pulling):
    changing = Changing(api, pulling)
    changing.put(1, "a")
    changing.put(2, "b")
    return changing


def fetch(pulling, day=1):
    run_step(pulling.workspace.context(f"2025-01-{day:02}"), Step("fetch", "items", "source"))


def test_a_second_pull_of_a_day_adds_to_the_first(pulling, source):
    pulling.run()
    source.put(2, "c")
    source.put(3, "d", after=timedelta(minutes=-62))
    pulling.run()
    assert source.since == "2024-01-01T01:55:00Z"
    assert pulling.rows == ["1a", "2c", "3d"]
    pulling.workspace.seamline("reload", "items")
    assert pulling.rows == ["1a", "2c", "3d"]


def test_rows_that_only_the_overlap_repeats_change_no_table(pulling, source):
    pulling.run()
    versions = pulling.workspace.versions()
    pulling.run()
    pulling.run(2)
    source.rows.clear()
    pulling.run(3)
    assert (pulling.workspace.versions(), len(pulling.landed), pulling.rows) == (versions, 1, ["1a", "2b"])


@pytest.mark.parametrize("day", [1, 2])
def test_a_pull_that_did_not_load_moves_no_cursor_and_is_not_lost(pulling, source, day):
    fetch(pulling)
    del source.rows[1]
    source.put(3, "c")
    pulling.run(day)
    assert source.since is None
    assert pulling.rows == ["1a", "2b", "3c"]
    assert not list(pulling.lake.glob("inbox/items/*"))


def test_a_pull_that_did_not_load_is_not_loaded_twice(pulling, source):
    fetch(pulling)
    assert "2 read = 2 loaded" in pulling.run(2).out


def test_a_pull_with_a_bad_row_gives_way_to_a_good_one(pulling, source):
    source.put("bad", "x")
    pulling.run(code=1)
    pulling.run(code=1)
    del source.rows["bad"]
    assert "is given up" in pulling.run(2).err
    assert (source.since, pulling.rows) == (None, ["1a", "2b"])


def test_the_only_copy_of_a_pull_waits_for_its_feed_to_be_put_right(pulling, source):
    pulling.configure(source.courier, columns="id: integer, value: date")
    pulling.run(code=1)
    source.rows.clear()
    pulling.configure(source.courier)
    pulling.run(2)
    assert pulling.rows == ["1a", "2b"]


def test_a_backfill_leaves_the_cursor_and_newer_rows_alone(pulling, source):
    pulling.run(5)
    source.put(1, "new")
    assert "not asked" in pulling.run(2).err
    pulling.run(6)
    assert (len(source.api.asked), source.since, pulling.rows) == (2, "2024-01-01T01:55:00Z", ["1new", "2b"])


def test_a_run_for_a_day_to_come_does_not_stop_todays(pulling, source):
    assert "is in the future" in pulling.workspace.run("2999-01-01", code=2).err
    source.put(1, "new")
    pulling.workspace.seamline("run")
    assert pulling.rows == ["1new", "2b"]


def test_a_row_dated_in_the_future_hides_no_change(pulling, source):
    source.rows[9] = {"id": 9, "value": "z", "at": "2999-01-01T00:00:00Z"}
    pulling.run()
    source.put(3, "c")
    pulling.run(2)
    assert pulling.rows == ["1a", "2b", "3c", "9z"]


def test_another_question_starts_afresh(pulling, source):
    pulling.run()
    pulling.configure(f"{source.courier}, parameters: {{shop: all}}")
    pulling.run()
    assert source.since is None


@pytest.mark.parametrize(
    ("marks", "since"),
    [
        ([9, 10], "9"),
        (["2024-01-01T10:00:00.000-0500"], "2024-01-01T09:55:00.000-0500"),
        ([1_700_000_000, 1_700_000_900, 4_102_444_800], "1700000600"),
        ([1_700_000_900_000], "1700000600000"),
        ([9_000_000_000], "8999999999"),
        (["2024-03-01", "2024-02-01"], "2024-02-29"),
        (["2024-01-01 10:00:00", None], "2024-01-01 09:55:00"),
        (["2024-01-01T12:00:00+05:00", "2024-01-01T08:00:00.250Z"], "2024-01-01T07:55:00.250Z"),
    ],
)
def test_a_cursor_is_ordered_by_value_and_spelled_as_the_api_spells_it(pulling, source, marks, since):
    source.api.answer = [{"id": number, "value": "x", "at": mark} for number, mark in enumerate(marks)]
    pulling.run()
    pulling.run()
    assert source.since == since


def test_a_cursor_column_may_be_nested_and_undeclared(pulling, source):
    source.api.answer = [{"id": 1, "value": "a", "meta": {"at": "2024-01-01T10:00:00Z"}}]
    pulling.configure(source.courier.replace("column: at", "column: meta.at"))
    pulling.run()
    pulling.run()
    assert source.since == "2024-01-01T09:55:00Z"


def test_a_cursor_column_that_no_row_has_is_an_error(pulling, source):
    source.api.answer = [{"id": 1, "value": "a"}]
    assert "incremental.column" in pulling.run(code=2).err


def test_a_sync_token_is_sent_back_and_renewed_once_a_day(pulling, api):
    api.answer = lambda asked: {
        "rows": [{"id": 1, "value": "a"}] * (asked.query["t"] == "0"),
        "sync": f"t{len(api.asked)}",
    }
    pulling.configure(
        f"url: {api.url}, incremental: {{parameter: t, field: sync, start: 0}}", "key: id, read: {row_path: rows}"
    )
    for day in (1, 1, 2, 2):
        pulling.run(day)
    assert [asked.query["t"] for asked in api.asked] == ["0", "t1", "t1", "t3"]
    assert pulling.rows == ["1a"]


def test_the_table_follows_the_source_through_reruns_backfills_and_crashes(pulling, source):
    rng, day = random.Random(6), 5
    for turn in range(25):
        for _ in range(rng.randrange(3)):
            source.put(rng.randrange(6), f"v{turn}", timedelta(minutes=rng.choice([0, 2, 30])))
        day += rng.random() < 0.3
        rng.choice([fetch, fetch, type(pulling).run])(pulling, day - rng.choice([0, 0, 3]))
    pulling.run(day)
    assert pulling.rows == [f"{key}{row['value']}" for key, row in sorted(source.rows.items())]


def serve_pages(api, *keys):
    rows = [{"id": key, "value": "x"} for key in keys]
    api.answer = lambda asked: {"rows": rows[int(asked.query["offset"]) :][:2], "request": len(api.asked)}


@pytest.mark.parametrize("load", ["truncate", "append", "upsert, key: id"])
def test_a_whole_pull_replaces_every_page_of_its_days_earlier_one(pulling, api, load):
    pulling.configure(f"url: {api.url}, paging: {{type: offset}}", f"read: {{row_path: rows}}, load: {load}")
    serve_pages(api, 1, 2, 3, 4, 5)
    pulling.run()
    versions = pulling.workspace.versions()
    serve_pages(api, 5, 4, 3, 2, 1)
    pulling.run()
    assert pulling.workspace.versions() == versions
    serve_pages(api, 1, 6)
    pulling.run()
    assert pulling.rows == ["1x", "6x"]


@pytest.mark.parametrize("day", [1, 2])
def test_renaming_a_courier_appends_nothing_twice(pulling, api, day):
    api.answer = "id,value\n1,a\n"
    pulling.configure(f"url: {api.url}", "load: append")
    pulling.run()
    pulling.workspace.configure((pulling.workspace.root / "seamline.yaml").read_text().replace("source", "renamed"))
    pulling.run(day)
    assert pulling.rows == ["1a"]


def test_changes_outrank_their_days_snapshot_whatever_the_couriers_are_called(pulling, api):
    api.answer = lambda asked: [{"id": 1, "value": asked.path[1:], "at": "2024-01-01T00:00:00Z"}]
    pulling.workspace.configure(f"""
        name: pulls
        couriers:
          whole: {{url: {api.url}/old}}
          changes: {{url: {api.url}/new, incremental: {{parameter: since, column: at}}}}
        feeds:
          items:
            inputs: [{{courier: whole, load: truncate}}, {{courier: changes}}]
            key: id
            columns: {{id: integer, value: string}}
    """)
    pulling.run()
    assert pulling.rows == ["1new"]


@pytest.mark.parametrize("path", ["items.csv", "items"])
@pytest.mark.parametrize("page", ["<html><body>Sign in, ann@example.com</body></html>", "Try again later\n"])
def test_an_error_page_is_not_taken_for_no_rows(pulling, api, path, page):
    api.answer = page
    pulling.configure(f"url: {api.url}/{path}")
    assert "ann@" not in pulling.run(code=1).err


def test_a_snapshot_in_another_format_still_replaces_its_days(pulling, api):
    api.answers([{"id": 1, "value": "a"}], (200, {"Content-Type": "text/csv"}, "id,value\n2,b\n"))
    pulling.configure(f"url: {api.url}", "load: truncate")
    pulling.run()
    pulling.run()
    assert pulling.rows == ["2b"]


@pytest.mark.parametrize("empty", [[], (204, {}, ""), "id,value\n"])
@pytest.mark.parametrize("day", [1, 2])
def test_an_empty_snapshot_is_held_and_what_is_accepted_is_what_loads(pulling, api, empty, day):
    api.answers("id,value\n1,a\n", empty, "id,value\n2,b\n")
    pulling.configure(f"url: {api.url}", "load: truncate")
    pulling.run()
    assert "is empty (0 added" in pulling.run(day, code=1).err
    assert pulling.rows == ["1a"]
    pulling.workspace.seamline("accept", "items")
    pulling.run(day)
    assert pulling.rows == []
    pulling.run(day)
    assert pulling.rows == ["2b"]


def test_a_backfill_does_not_file_the_present_under_an_old_day(pulling, api):
    api.answers("id,value\n1,a\n", "id,value\n1,b\n")
    pulling.configure(f"url: {api.url}", "load: truncate")
    for day in (5, 2, 6):
        pulling.run(day)
    assert pulling.rows == ["1b"]


def test_a_dated_request_is_backfilled_beneath_newer_days(pulling, api):
    api.answer = lambda asked: f"id,value\n0,{asked.query['d']}\n{asked.query['d']},x\n"
    pulling.configure(f"""url: {api.url}, parameters: {{d: "{{{{day|format:'d'}}}}"}}""")
    pulling.run(5)
    pulling.run(2)
    assert pulling.rows == ["05", "2x", "5x"]


def test_equal_replies_for_two_days_are_both_appended(pulling, api):
    api.answer = "id,value\n1,a\n"
    pulling.configure(f'url: "{api.url}/{{{{day}}}}"', "load: append")
    for day in (1, 2, 2, 1):
        pulling.run(day)
    assert pulling.rows == ["1a", "1a"]


def test_a_days_rows_that_did_not_load_are_loaded_by_the_next_run(pulling, api):
    api.answers("id,value\n1,a\n", "id,value\n2,b\n")
    pulling.configure(f"url: {api.url}", "load: append")
    fetch(pulling)
    pulling.run(2)
    assert pulling.rows == ["1a", "2b"]


def test_raw_files_land_under_custom_partitions(pulling, api):
    api.answer = 'not,"even valid'
    pulling.workspace.configure(f"""
        name: raw
        couriers:
          source:
            url: {api.url}/x.csv
            raw: true
            landing: "Sales/Reviews/Region=EU/day={{{{day}}}}/upload_date={{{{epoch}}}}/ada/{{{{file_type}}}}/"
    """)
    pulling.run()
    (file,) = pulling.landed
    assert re.search(r"/landed/Sales/Reviews/Region=EU/day=2025-01-01/upload_date=\d{10}/ada/csv$", str(file.parent))
    assert (file.read_text(), pulling.workspace.versions()) == (api.answer, {})


def test_history_shows_usage_cost_and_how_the_definition_changed(pulling, api):
    api.answer = "id,value\n1,a\n"
    rates = "rates: {currency: EUR, per_thousand_requests: 500, per_gigabyte: 1000000}"
    for version in (1, 2, 1):
        courier = f"url: {api.url}/v{version}, parameters: {{key: hunter{version}}}, owners: ada, description: Items"
        pulling.configure(courier, more=rates)
        pulling.run()
    text = pulling.workspace.seamline("courier", "history", "source").out
    assert re.findall(r"definition (\d)", text) == ["1", "2", "1"]
    assert f"  - url: {api.url}/v1\n  + url: {api.url}/v2\n" in text
    assert (text.count("- parameters.key"), text.count("owners"), text.count("hunter")) == (2, 1, 0)
    record = json.loads(pulling.workspace.seamline("courier", "history", "--format", "jsonl").out.splitlines()[0])
    assert [record[key] for key in ("requests", "bytes", "rows", "cost")] == [1, 13, 1, pytest.approx(0.513)]
    assert pulling.workspace.seamline("courier", "list").out == "source (api)  Items  Owners: ada\n"
    assert "Did you mean `source`" in pulling.workspace.seamline("courier", "history", "sorce", code=2).err


def test_an_optional_feed_outlives_the_examples_api(pulling):
    reviews = make_reviews([1, 2, 3], datetime(2025, 1, 1).date(), 250)
    with serve_reviews(reviews) as url:
        pulling.configure(
            f"url: {url}, retries: 0, paging: {{type: cursor, next: next, total: total}}, "
            "incremental: {parameter: updated_since, column: updated_at}",
            "key: review_id, required: false, read: {row_path: reviews}",
            "review_id: string, rating: integer",
        )
        pulling.run()
        reviews += make_reviews([1], datetime(2025, 1, 2).date(), 20)
        pulling.run(2)
    assert "nothing was pulled" in pulling.run(3).err
    assert len(pulling.workspace.rows("items")) == 270
