import gzip

import pytest

from tests.support.feeds import DATED, day

WEEKLY = """inputs: [
    {courier: office, files: "{{day}}_full*.csv", load: truncate, required: false},
    {courier: office, files: "{{day}}_delta.csv", delete: {value: D}, required: false}]""".replace("\n", "")


def test_running_a_day_twice_changes_nothing(feed):
    feed.configure(f"courier: office, files: {DATED}")
    feed.drop("2025-01-01.csv", "1,a")
    feed.run(1)
    feed.drop("2025-01-01.csv", "1,a")
    assert "nothing new" in feed.run(1).out
    assert feed.workspace.versions() == {"items": 0}


def test_a_file_packed_and_encrypted_again_is_not_news(feed, pgp_key, pgp_project):
    feed.configure("courier: office, files: a.csv.gz.pgp", courier=f"pgp: {pgp_project}")
    for number in (1, 1, 2):
        feed.workspace.write("drops/a.csv.gz.pgp", pgp_key.encrypt(gzip.compress(b"id,value\n1,a\n", mtime=number)))
        feed.run(number)
    assert feed.workspace.versions() == {"items": 0}
    assert len(list((feed.workspace.root / "lake/history").rglob("*.parquet"))) == 1
    assert [delivery.parsed.pgp_key for delivery in feed.ledger] == [pgp_key.fingerprint]


def test_every_row_is_accounted_for(feed):
    feed.configure(f"courier: office, files: {DATED}, updated: at, max_bad_rows: 50%", columns="at: integer")
    feed.drop("2025-01-01.csv", "1,stored,5", header="id,value,at")
    feed.run(1)
    feed.drop("2025-01-02.csv", "1,stale,4", "2,first,1", "2,second,1", "3,bad,x", "4,new,", header="id,value,at")
    assert "5 read = 2 loaded + 2 superseded + 1 rejected; 3 rows in the table" in feed.run(2).out
    assert feed.rows == ["1,stored", "2,second", "4,new"]


def test_a_correction_brings_back_what_the_faulty_file_overwrote_or_deleted(feed):
    feed.configure(f"courier: office, files: {DATED}, delete: {{value: D}}")
    feed.drop("2025-01-01.csv", "1,a", "2,a", "3,a")
    feed.drop("2025-01-02.csv", "1,wrong", "2,D", "4,wrong")
    feed.run(1)
    feed.run(2)
    assert feed.rows == ["1,wrong", "3,a", "4,wrong"]
    feed.drop("2025-01-02.csv", "3,right")
    feed.run(2)
    assert feed.rows == ["1,a", "2,a", "3,right"]


def test_a_backfill_neither_overwrites_nor_revives(feed):
    feed.configure(f"courier: office, files: {DATED}, delete: {{value: D}}")
    feed.drop("2025-01-01.csv", "1,old", "2,old", "3,old")
    feed.drop("2025-01-02.csv", "1,new", "2,D")
    feed.run(2)
    feed.run(1)
    assert feed.rows == ["1,new", "3,old"]


def test_a_table_is_its_newest_snapshot_and_the_deltas_since(feed):
    feed.configure(WEEKLY)
    feed.drop("2025-01-01_full.csv", "1,full", "2,full", "9,full")
    feed.drop("2025-01-02_delta.csv", "8,gone")
    feed.drop("2025-01-03_full_a.csv", "1,a")
    feed.drop("2025-01-03_full_b.csv", "2,b", "3,b")
    feed.drop("2025-01-04_delta.csv", "2,D", "4,delta")
    for number in (4, 1, 3, 2):
        feed.run(number)
    assert feed.rows == ["1,a", "3,b", "4,delta"]


def test_a_file_overwritten_nightly_is_a_new_delivery_each_night(feed):
    feed.configure("courier: office, files: delta.csv")
    for number, rows in enumerate((["1,a", "2,a"], ["1,b"], ["1,b"], ["1,a", "2,a"]), 1):
        feed.drop("delta.csv", *rows)
        feed.run(number)
    assert [str(delivery.arrival.day) for delivery in feed.ledger] == [day(1), day(2), day(4)]
    assert feed.rows == ["1,a", "2,a"]


def test_running_an_old_day_again_does_not_swap_its_delta_for_tonights(feed):
    feed.configure("courier: office, files: delta.csv")
    for number in (1, 2):
        feed.drop("delta.csv", f"{number},x")
        feed.run(number)
    feed.drop("delta.csv", "3,x")
    assert "left for a later day" in feed.run(1).err
    feed.run(3)
    assert feed.rows == ["1,x", "2,x", "3,x"]


def test_a_delta_that_failed_to_load_survives_being_overwritten(feed):
    feed.configure("courier: office, files: delta.csv", columns="at: integer")
    feed.drop("delta.csv", "1,first,1.5", "2,first,1.5", header="id,value,at")
    feed.run(1, code=1)
    feed.configure("courier: office, files: delta.csv", columns="at: float")
    feed.drop("delta.csv", "2,second,2", header="id,value,at")
    assert "for 2025-01-01, 2 read" in feed.run(2).out
    assert feed.rows == ["1,first", "2,second"]


@pytest.mark.parametrize("repack", [False, True])
def test_parts_of_an_overwritten_snapshot_that_did_not_change_stay_in_it(feed, repack):
    def drop(name, row, number):
        feed.workspace.write(f"drops/{name}.csv.gz", gzip.compress(f"id,value\n{row}\n".encode(), mtime=number))

    feed.configure("courier: office, files: 'part*.csv.gz', load: truncate")
    drop("part1", "1,a", 1)
    drop("part2", "2,a", 1)
    feed.run(1)
    drop("part2", "3,b", 2)
    if repack:
        drop("part1", "1,a", 2)
    feed.run(2)
    assert feed.rows == ["1,a", "3,b"]


def test_a_bad_file_is_given_up_by_removing_it(feed):
    feed.configure("courier: office, files: '*.csv'")
    bad = feed.drop("a.csv", "x", header="something else")
    feed.drop("b.csv", "2,b")
    feed.run(1, code=1)
    bad.unlink()
    assert "a.csv failed to load and has left the drop" in feed.run(1).err
    assert feed.rows == ["2,b"]


def test_append_keeps_repeated_rows_and_a_correction_replaces_its_own(feed):
    feed.configure(f"courier: office, files: {DATED}, load: append", key="")
    for number in (1, 2):
        feed.drop(f"{day(number)}.csv", "1,a", "1,a")
        feed.run(number)
    feed.drop("2025-01-01.csv", "2,b")
    feed.run(1)
    assert feed.rows == ["1,a", "1,a", "2,b"]


def test_keys_of_several_columns_are_not_run_together(feed):
    feed.configure("courier: office, files: a.csv", key="key: [id, value]")
    feed.drop("a.csv", "1,23", "12,3", "1,23")
    feed.run(1)
    assert feed.rows == ["1,23", "12,3"]


@pytest.mark.parametrize(("left", "words"), [(0, "is empty"), (666, "from 1,000 rows to 666")])
def test_an_empty_or_shrunken_snapshot_is_held_until_accepted(feed, left, words):
    feed.configure(f"courier: office, files: {DATED}, load: truncate")
    feed.drop("2025-01-01.csv", *(f"{n},a" for n in range(1000)))
    feed.drop("2025-01-02.csv", *(f"{n},b" for n in range(left)))
    feed.run(1)
    assert words in feed.run(2, code=1).err
    assert len(feed.rows) == 1000
    assert words in feed.workspace.seamline("accept").out
    feed.workspace.seamline("accept", "items")
    feed.run(2)
    feed.workspace.seamline("reload", "items")
    assert len(feed.rows) == left
    assert "Nothing is held" in feed.workspace.seamline("accept").out


def test_accepting_one_snapshot_accepts_no_other(feed):
    feed.configure(f"courier: office, files: {DATED}, load: truncate")
    feed.drop("2025-01-01.csv", *(f"{n},a" for n in range(1000)))
    feed.drop("2025-01-02.csv", "1,b")
    feed.run(1)
    feed.run(2, code=1)
    feed.workspace.seamline("accept", "items")
    feed.drop("2025-01-02.csv")
    feed.run(2, code=1)
    feed.drop("2025-01-02.csv", *(f"{n},b" for n in range(667)))
    feed.run(2)
    assert len(feed.rows) == 667


def test_a_whole_delivery_is_linked_into_the_table_not_encoded_twice(feed):
    feed.configure("courier: office, files: a.csv")
    feed.drop("a.csv", "1,a")
    feed.run(1)
    [history] = (feed.workspace.root / "lake/history").rglob("*.parquet")
    [published] = (feed.workspace.root / "lake/tables/items").glob("*.parquet")
    assert history.samefile(published)


def test_a_hold_and_its_acceptance_outlast_runs_of_other_days(feed):
    feed.configure(WEEKLY)
    feed.drop("2025-01-01_full.csv", "1,a")
    feed.drop("2025-01-02_full.csv")
    feed.drop("2025-01-03_delta.csv", "3,c")
    feed.run(1)
    feed.run(2, code=1)
    feed.run(3)
    feed.workspace.seamline("accept", "items")
    feed.run(4)
    feed.run(2)
    assert feed.rows == ["3,c"]


def test_a_newer_snapshot_settles_a_held_one(feed):
    feed.configure(f"courier: office, files: {DATED}, load: truncate")
    feed.drop("2025-01-01.csv")
    feed.drop("2025-01-02.csv", "1,a")
    feed.run(1, code=1)
    assert "warning" not in feed.run(2).err
    assert "Nothing is held" in feed.workspace.seamline("accept").out


def test_content_that_returns_after_a_night_that_failed_is_news(feed):
    feed.configure("courier: office, files: delta.csv", columns="at: integer")
    for number, rows in enumerate((["1,a,1"], ["1,b,1", "2,b,1.5"], ["1,a,1"]), 1):
        feed.drop("delta.csv", *rows, header="id,value,at")
        feed.run(number, code=int(number == 2))
    feed.configure("courier: office, files: delta.csv", columns="at: {type: integer, round: true}")
    feed.run(2)
    assert feed.rows == ["1,a", "2,b"]
