import polars as pl
import pytest

from tests.support.feeds import DATED


@pytest.fixture
def folded(feed):
    feed.configure(f"courier: office, files: {DATED}, delete: {{value: D}}")
    feed.drop("2025-01-02.csv", "1,loser", "2,loser", "3,kept")
    feed.drop("2025-01-03.csv", "1,kept", "2,D")
    feed.run(2)
    feed.run(3)
    assert "folded the history of 2 files" in feed.workspace.seamline("maintain").out
    return feed


def test_folding_keeps_the_table_and_drops_losers_and_landed_files(folded):
    lake = folded.workspace.root / "lake"
    assert folded.rows == ["1,kept", "3,kept"]
    assert sorted(pl.read_parquet(lake / "history/**/*.parquet")["value"]) == ["D", "kept", "kept"]
    assert list((lake / "landed/items").iterdir()) == []
    assert "folded the history of 0 files" in folded.workspace.seamline("maintain").out
    assert "nothing new" in folded.run(3).out


def test_a_backfill_after_folding_still_revives_nothing(folded):
    folded.drop("2025-01-01.csv", "1,old", "2,old", "4,old")
    folded.run(1)
    assert folded.rows == ["1,kept", "3,kept", "4,old"]


def test_a_later_correction_recomputes_from_the_base(folded):
    for row in ("1,wrong", "5,right"):
        folded.drop("2099-01-01.csv", row)
        folded.workspace.run("2099-01-01")
    assert folded.rows == ["1,kept", "3,kept", "5,right"]


def test_a_feed_that_is_catching_up_goes_on_with_its_next_snapshot(folded):
    folded.configure(f"courier: office, files: {DATED}, load: truncate")
    folded.drop("2025-01-04.csv", "7,new")
    folded.run(4)
    assert folded.rows == ["7,new"]
    folded.workspace.seamline("undo", "2025-01-04.csv")
    assert folded.rows == ["1,kept", "3,kept"]


def test_a_folded_day_cannot_be_corrected(folded):
    folded.drop("2025-01-03.csv", "1,changed")
    assert "has been folded" in folded.run(3, code=1).err
    assert folded.rows == ["1,kept", "3,kept"]


def test_a_type_that_folded_history_cannot_take_is_not_sent_to_reload(folded):
    folded.configure(f"courier: office, files: {DATED}", key="key: [value]")
    error = folded.workspace.seamline("reload", "items", code=2).err
    assert "cannot be read again" in error
    assert "seamline reload" not in error


def test_an_unchanged_part_of_a_folded_snapshot_joins_the_next(feed):
    feed.configure("courier: office, files: 'part*.csv', load: truncate")
    feed.drop("part1.csv", "1,a")
    feed.drop("part2.csv", "2,a")
    feed.run(1)
    feed.workspace.seamline("maintain")
    feed.drop("part2.csv", "3,b")
    feed.workspace.run("2099-01-01")
    assert feed.rows == ["1,a", "3,b"]
