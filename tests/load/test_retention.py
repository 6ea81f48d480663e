from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest

from tests.support.feeds import DATED, today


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
        folded.drop(f"{today()}.csv", row)
        folded.workspace.run(today())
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
    feed.workspace.run(today())
    assert feed.rows == ["1,a", "3,b"]


class TestChangingAFoldedFeed:
    @pytest.fixture
    def change(self, feed):
        def change(old, new, value):
            settings = f"courier: office, files: {DATED}, timezone: America/New_York"
            feed.configure(settings, columns=f"size: {old}")
            feed.drop("2025-01-01.csv", f"1,a,{value},gold", header="id,value,size,tier")
            feed.run(1)
            feed.workspace.seamline("maintain")
            feed.configure(settings, columns=f"size: {new}, tier: string")

        return change

    @pytest.mark.parametrize(
        ("old", "new", "value", "expected"),
        [
            ("integer", '"decimal(20,2)"', "5", Decimal("5.00")),
            ("integer", "float", "5", 5.0),
            ("integer", "string", "5", "5"),
            ('"decimal(4,1)"', '"decimal(9,3)"', "1.5", Decimal("1.500")),
            ("date", "datetime", "2024-07-04", datetime(2024, 7, 4, 4, tzinfo=UTC)),
        ],
    )
    def test_a_type_is_widened_and_what_stays_empty_is_named(self, feed, change, old, new, value, expected):
        change(old, new, value)
        feed.drop("2025-01-02.csv", f"2,b,{value},silver", header="id,value,size,tier")
        assert "seamline reload items" in feed.run(2, code=2).err
        warning = feed.workspace.seamline("reload", "items").err
        assert "1 row from before 2025-01-02 could not be read again" in warning
        assert "they have no `tier`" in warning
        feed.run(2)
        assert feed.workspace.rows("items", "size", "tier") == [(expected, "silver"), (expected, None)]

    @pytest.mark.parametrize(("old", "value"), [("float", "1.5"), ("string", "007")])
    def test_a_type_that_would_change_a_value_is_refused(self, feed, change, old, value):
        change(old, "integer", value)
        assert "`size` has values from before 2025-01-02" in feed.workspace.seamline("reload", "items", code=2).err
        assert [str(size) for (size,) in feed.workspace.rows("items", "size")] == [value]
