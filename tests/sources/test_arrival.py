import os
import shutil
import threading
import time
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seamline.config.templates import pattern_for_day
from tests.support.feeds import DATED, day


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("{{day|format:'yyyy-MM-dd'}}/a_*.csv", "2024-12-30/a_*.csv"),
        ("{{ day | format:‘YYYYMMdd’ }}.csv", "20241230.csv"),
        ("{{day|next_day|format:'dd-MMM-yy'}}.csv", "31-Dec-24.csv"),
        ("{{day}}.csv", "2024-12-30.csv"),
        ("'in/'yyyy-MM-dd'/orders_*.csv'", "in/2024-12-30/orders_*.csv"),
        ("yyyy/MM/dd'/o''brien.csv'", "2024/12/30/o'brien.csv"),
        ("o'brien.csv", "o'brien.csv"),
    ],
)
def test_patterns_take_the_day(pattern, path):
    assert pattern_for_day(pattern, date(2024, 12, 30)) == path


def test_a_wildcard_matches_whole_names_in_one_folder_and_no_temporary_ones(feed):
    feed.configure("courier: office, files: 'in[1]/*/a*'")
    feed.drop("in[1]/x/a.csv", "1,yes")
    feed.drop("in[1]/y/a 2.csv", "2,yes")
    for other in ("in[1]/x/ba.csv", "in[1]/x/a/deep.csv", "in1/x/a.csv", "in[1]/x/a3.csv.filepart", "in[1]/.z/a.csv"):
        feed.drop(other, "9,no")
    feed.run(1)
    assert feed.rows == ["1,yes", "2,yes"]


def test_a_missing_required_file_names_the_pattern_and_the_near_misses(feed):
    feed.configure('courier: office, files: "{{day}}/customers_*.csv"')
    feed.drop("2025-01-01/Customers_1.CSV", "1,a")
    feed.drop("2025-01-01/zzz.txt")
    error = feed.run(1, code=1).err
    assert error.count("error:") == 1
    assert "no file matches 2025-01-01/customers_*.csv" in error
    assert "(nearest: 2025-01-01/Customers_1.CSV)" in error
    assert "(nearest: 2025-01-01/)" in feed.run(2, code=1).err
    assert feed.workspace.versions() == {}


@pytest.mark.parametrize(("setting", "options"), [("required: false", ()), ("required: true", ("--skip-missing",))])
def test_a_run_can_go_on_without_a_file_and_keeps_the_table(feed, setting, options):
    feed.configure(f"courier: office, files: {DATED}, load: truncate, {setting}")
    feed.drop("2025-01-01.csv", "1,a")
    feed.run(1)
    assert "warning: no file matches 2025-01-02.csv" in feed.run(2, *options).err
    assert feed.rows == ["1,a"]
    assert feed.workspace.context(day(1)).is_fresh("items")
    assert not feed.workspace.context(day(2)).is_fresh("items")


def test_a_day_still_passes_after_its_file_has_left_the_drop(feed):
    feed.configure(f"courier: office, files: {DATED}")
    file = feed.drop("2025-01-01.csv", "1,a")
    feed.run(1)
    file.unlink()
    feed.run(1)
    assert feed.rows == ["1,a"]


def test_files_are_expected_only_from_the_start_date_and_on_their_weekdays(feed):
    feed.configure(f"courier: office, files: {DATED}, start: 2025-01-02, days: [wed, fri]")
    feed.drop("2025-01-01.csv", "1,before the start")
    feed.run(1)
    feed.run(2)
    assert feed.rows == []
    feed.run(3, code=1)


def test_an_offset_takes_yesterdays_file_and_a_look_back_takes_late_ones(feed):
    feed.configure(f"courier: office, files: {DATED}, day_offset: -1, look_back: 2")
    feed.drop("2025-01-01.csv", "0,too old")
    feed.drop("2025-01-02.csv", "1,late", "2,late")
    feed.drop("2025-01-04.csv", "2,due")
    feed.drop("2025-01-05.csv", "3,tomorrow's")
    feed.run(5)
    assert feed.rows == ["1,late", "2,due"]
    assert [str(delivery.arrival.day) for delivery in feed.ledger] == [day(2), day(4)]


def test_a_file_with_an_older_timestamp_than_a_loaded_one_still_loads(feed):
    feed.configure("courier: office, files: '*.csv'")
    feed.drop("b.csv", "2,b")
    feed.run(1)
    os.utime(feed.drop("a.csv", "1,a"), (0, 0))
    feed.run(2)
    assert feed.rows == ["1,a", "2,b"]


def test_a_correction_of_the_same_size_and_timestamp_is_noticed(feed):
    feed.configure(f"courier: office, files: {DATED}")
    for value in "ab":
        os.utime(feed.drop("2025-01-01.csv", f"1,{value}"), (0, 0))
        feed.run(1)
    assert feed.rows == ["1,b"]


def test_a_date_in_a_name_is_its_day_even_under_a_wildcard(feed):
    feed.configure("courier: office, files: 'full_*.csv', load: truncate")
    feed.drop("full_20250101.csv", "1,old", "2,old")
    feed.drop("full_20250102.csv", "1,new")
    feed.run(3)
    assert feed.rows == ["1,new"]


def test_nothing_is_taken_before_its_marker(feed):
    feed.configure('courier: office, files: "{{day}}/*", marker: "{{day}}/_SUCCESS"')
    feed.drop("2025-01-01/a.csv", "1,a")
    assert "the marker 2025-01-01/_SUCCESS" in feed.run(1, code=1).err
    feed.workspace.write("drops/2025-01-01/_SUCCESS", b"")
    feed.run(1)
    assert feed.rows == ["1,a"]


def test_last_nights_marker_does_not_vouch_for_tonights_file(feed):
    feed.configure("courier: office, files: delta.csv, marker: delta.done")
    os.utime(feed.workspace.write("drops/delta.done", b""), (0, 0))
    feed.drop("delta.csv", "1,half")
    assert "older than its files" in feed.run(1, code=1).err


@pytest.mark.parametrize(
    "control", ["3\r\n", "\ufeffrows=3", '{"date": "2025-01-01", "record_count": 3}', "Records: 3"]
)
def test_a_file_cut_at_a_row_boundary_is_caught_by_its_control_file(feed, control):
    feed.configure('courier: office, files: "{{day}}_*.csv", control: "{{day}}.ctl"')
    feed.workspace.write("drops/2025-01-01.ctl", control)
    feed.drop("2025-01-01_a.csv", "1,a")
    feed.drop("2025-01-01_b.csv", "2,b")
    assert "states 3 rows, but its files hold 2" in feed.run(1, code=1).err
    assert feed.workspace.versions() == {}
    feed.drop("2025-01-01_b.csv", "2,b", "3,c")
    feed.run(1)
    assert feed.rows == ["1,a", "2,b", "3,c"]


def test_a_dated_control_file_counts_only_its_own_days_files(feed):
    feed.configure("courier: office, files: 'delta_*.csv', control: 'delta_*.ctl'")
    for number in (1, 2):
        feed.drop(f"delta_{day(number)}.csv", f"{number},a")
        feed.workspace.write(f"drops/delta_{day(number)}.ctl", "1")
        feed.run(number)
    assert feed.rows == ["1,a", "2,a"]


def test_a_control_file_without_a_count_is_refused(feed):
    feed.configure("courier: office, files: a.csv, control: a.ctl")
    feed.drop("a.csv", "1,a")
    feed.workspace.write("drops/a.ctl", "finished 2025-01-01")
    assert "exactly one row count" in feed.run(1, code=1).err


def test_a_run_waits_for_a_late_file(feed):
    feed.configure(f"courier: office, files: {DATED}", courier="wait: 2m, poll: 1s")
    threading.Timer(1.5, feed.drop, ("2025-01-01.csv", "1,late")).start()
    feed.run(1)
    assert feed.rows == ["1,late"]


def test_a_run_waits_for_a_file_to_be_overwritten(feed):
    feed.configure("courier: office, files: delta.csv", courier="wait: 2m, poll: 1s")
    feed.drop("delta.csv", "1,first")
    feed.run(1)
    threading.Timer(1.5, feed.drop, ("delta.csv", "2,second")).start()
    feed.run(2)
    assert feed.rows == ["1,first", "2,second"]


def test_a_growing_file_is_taken_only_once_it_has_settled(feed):
    feed.configure("courier: office, files: a.csv", courier="wait: 2m, poll: 1s, settle: 3s")
    file = feed.drop("a.csv", "0,x")

    def upload():
        for number in range(1, 4):
            time.sleep(0.5)
            with file.open("a") as rest:
                rest.write(f"{number},x\n")

    threading.Thread(target=upload).start()
    feed.run(1)
    assert feed.rows == ["0,x", "1,x", "2,x", "3,x"]


def test_a_rewritten_parquet_folder_replaces_its_old_parts(feed):
    feed.configure('courier: office, files: "{{day}}.parquet", load: truncate')
    folder = feed.workspace.write("drops/2025-01-01.parquet/_SUCCESS", b"").parent
    for name, key in (("part-0-aaa", "1"), ("part-1-aaa", "2")):
        pl.DataFrame({"id": [key], "value": ["old"]}).write_parquet(folder / f"{name}.parquet")
    feed.run(1)
    assert feed.rows == ["1,old", "2,old"]
    for part in folder.glob("part-*"):
        part.unlink()
    pl.DataFrame({"id": ["1"], "value": ["new"]}).write_parquet(folder / "part-0-bbb.parquet")
    feed.run(1)
    assert feed.rows == ["1,new"]


def test_a_fetch_resumes_without_downloading_finished_files_again(feed):
    feed.configure("courier: office, files: '*.csv', control: all.ctl")
    feed.drop("a.csv", "1,a")
    feed.workspace.write("drops/all.ctl", "no count")
    feed.run(1, code=1)
    [landed] = (feed.workspace.root / "lake/landed/items").iterdir()
    written = landed.stat().st_mtime_ns
    feed.workspace.write("drops/all.ctl", "1")
    feed.run(1)
    assert feed.rows == ["1,a"]
    assert landed.stat().st_mtime_ns == written


def test_a_wildcard_passes_over_what_spark_leaves_beside_its_files(feed):
    feed.configure('courier: office, files: "{{day}}/*"')
    feed.drop("2025-01-01/part-0.csv", "1,a")
    feed.workspace.write("drops/2025-01-01/_SUCCESS", b"")
    feed.run(1)
    assert feed.rows == ["1,a"]


def test_a_partitioned_parquet_folder_keeps_the_column_that_names_its_folders(feed):
    feed.configure("courier: office, files: items.parquet")
    rows = pa.table({"id": ["1", "2", "3"], "value": ["007", "a/b é", None]})
    pq.write_to_dataset(rows, feed.workspace.root / "drops/items.parquet", partition_cols=["value"])
    feed.run(1)
    assert feed.rows == ["1,007", "2,a/b é", "3,"]
    assert '"value": "007"' in feed.workspace.seamline("read", "drops/items.parquet", "--feed", "items").out


def test_a_delta_table_is_not_taken_for_a_parquet_folder(feed):
    feed.configure("courier: office, files: items")
    for key in "12":
        pl.DataFrame({"id": [key], "value": ["a"]}).write_delta(feed.workspace.root / "drops/items", mode="overwrite")
    assert "is a Delta table" in feed.run(1, code=1).err


def test_a_pattern_that_names_only_the_month_leaves_the_day_to_the_files(feed):
    feed.configure("courier: office, files: \"{{day|format:'yyyy-MM'}}/full_*.csv\", load: truncate")
    feed.drop("2025-01/full_20250101.csv", "1,old", "2,old")
    feed.drop("2025-01/full_20250102.csv", "1,new")
    feed.run(2)
    assert feed.rows == ["1,new"]


def test_parts_sent_again_unchanged_count_in_a_snapshot_that_gains_a_part(feed):
    feed.configure("courier: office, files: 'part*.csv', load: truncate")
    feed.drop("part1.csv", "1,a")
    feed.run(1)
    feed.drop("part1.csv", "1,a")
    feed.drop("part2.csv", "2,b")
    feed.run(2)
    assert feed.rows == ["1,a", "2,b"]


def test_a_snapshot_under_a_new_name_leaves_out_the_old_one_even_in_a_restored_drop(feed):
    feed.configure("courier: office, files: 'full_*.csv', load: truncate")
    drops = feed.drop("full_a.csv", "1,a").parent
    feed.run(1)
    shutil.copytree(drops.rename(drops.with_name("backup")), drops)
    feed.drop("full_b.csv", "2,b")
    feed.run(2)
    assert feed.rows == ["2,b"]


@pytest.mark.parametrize("days_back", [0, 3], ids=["the day before", "a backfill"])
def test_an_earlier_days_run_leaves_tonights_file_for_tonight(feed, days_back, monkeypatch):
    feed.configure("courier: office, files: delta.csv")
    feed.drop("delta.csv", "1,first", "2,first")
    feed.workspace.seamline("run")
    [today] = (delivery.arrival.day for delivery in feed.ledger)
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    os.utime(feed.drop("delta.csv", "2,second"), (tomorrow.timestamp(),) * 2)
    assert "left for a later day" in feed.workspace.run(str(today - timedelta(days=days_back))).err
    monkeypatch.setattr("seamline.config.project.Project.today", lambda _: tomorrow.date())
    feed.workspace.run(str(tomorrow.date()))
    assert feed.rows == ["1,first", "2,second"]


def test_a_bad_file_that_a_later_night_overwrote_is_given_up_only_on_request(feed):
    feed.configure("courier: office, files: delta.csv")
    feed.drop("delta.csv", "x", header="something else")
    feed.run(1, code=1)
    feed.drop("delta.csv", "2,b")
    feed.run(2)
    feed.run(1, code=1)
    assert "failed to load and has left the drop" in feed.run(1, "--skip-missing").err
    assert "have not loaded" not in feed.run(2).err
    assert feed.rows == ["2,b"]


def test_running_an_old_day_again_leaves_tonights_parquet_folder_alone(feed):
    feed.configure("courier: office, files: delta.parquet")
    folder = feed.workspace.root / "drops/delta.parquet"
    for number in (1, 2, 3):
        shutil.rmtree(folder, ignore_errors=True)
        pl.DataFrame({"id": [str(number)], "value": ["a"]}).write_parquet(folder / f"part{number}.parquet", mkdir=True)
        if number == 3:
            assert "left for a later day" in feed.run(1).err
        feed.run(number)
    assert feed.rows == ["1,a", "2,a", "3,a"]


def test_a_name_that_returns_each_week_is_not_a_correction_of_an_old_week(feed):
    feed.configure("courier: office, files: \"{{day|format:'EEE'}}.csv\"")
    for number in (1, 8, 15):
        feed.drop("Wed.csv", f"{number},a")
        if number == 15:
            assert "left for a later day" in feed.run(1).err
        feed.run(number)
    assert feed.rows == ["1,a", "15,a", "8,a"]


def test_a_feed_is_no_longer_fresh_once_a_later_file_of_the_day_has_failed(feed):
    feed.configure("courier: office, files: '*.csv'", courier="schedule: '@hourly'")
    feed.drop("first.csv", "1,a")
    feed.run(1)
    assert feed.workspace.context().is_fresh("items")
    feed.drop("second.csv", "2,b,ragged")
    feed.run(1, code=1)
    assert not feed.workspace.context().is_fresh("items")
    feed.drop("second.csv", "2,b")
    feed.run(1)
    assert feed.workspace.context().is_fresh("items")
