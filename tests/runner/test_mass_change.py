"""A change that takes much of a table, a column or an audience waits until someone accepts it."""

import pytest

from tests.support.feeds import DATED, day
from tests.support.mailing import Mailing, crowd, email, follow

CHOSEN = "table: chosen, columns: [email], send: changes"


def items(start, stop, value="a"):
    return [f"{number},{value}" for number in range(start, stop)]


class TestTables:
    @pytest.mark.parametrize(
        ("settings", "rows"),
        [
            ("load: truncate", [*items(0, 59), "59,b", "new,a"]),
            ("delete: {value: D}", [*items(60, 100, "D"), "59,b", "new,a"]),
        ],
    )
    def test_losing_over_a_third_is_held(self, feed, settings, rows):
        feed.configure(f"courier: office, files: {DATED}, {settings}")
        feed.drop(f"{day(1)}.csv", *items(0, 100))
        feed.run(1)
        feed.drop(f"{day(2)}.csv", *rows)
        error = feed.run(2, code=1).err
        assert "from 100 rows to 61 (1 added, 1 changed, 40 removed)" in error
        assert len(feed.rows) == 100
        follow(feed.workspace, error)
        feed.run(2)
        assert len(feed.rows) == 61
        assert "Nothing is held" in feed.workspace.seamline("accept").out

    def test_a_range_with_several_held_days_takes_one_acceptance(self, feed):
        feed.configure(f"courier: office, files: {DATED}, load: truncate")
        for number, size in enumerate((900, 500, 200), 1):
            feed.drop(f"{day(number)}.csv", *items(0, size))
        command = "run", "--from", day(1), "--to", day(3)
        feed.workspace.seamline(*command, code=1)
        assert feed.workspace.seamline("accept", "items").out.count("Accepted") == 2
        feed.workspace.seamline(*command)
        assert len(feed.rows) == 200

    def test_an_accepted_day_loads_with_the_next_run(self, feed):
        feed.configure(f"courier: office, files: {DATED}, delete: {{value: D}}")
        for number, rows in enumerate((items(0, 100), items(0, 50, "D"), ["new,a"]), 1):
            feed.drop(f"{day(number)}.csv", *rows)
        feed.run(1)
        follow(feed.workspace, feed.run(2, code=1).err)
        feed.run(3)
        assert len(feed.rows) == 51

    @pytest.mark.parametrize(("load", "size"), [("truncate", 900), ("upsert", 900), ("upsert", 100)])
    def test_a_tagged_column_that_goes_blank_is_held_until_a_good_file_comes(self, workspace, load, size):
        shop, rows = Mailing(workspace, load=load), crowd(0, 900)
        shop.night(1, *rows)
        blank = [row.replace(email(number), "") for number, row in enumerate(rows[:size])]
        assert f"would empty `email` in {size} of the 900 rows" in shop.night(2, *blank, code=1).err
        shop.drop(2, *rows)
        shop.night(3, *rows)
        assert len(shop.recipient) == 900
        assert "Nothing is held" in workspace.seamline("accept").out

    def test_new_customers_who_lack_a_value_are_not(self, workspace):
        shop = Mailing(workspace)
        shop.night(1, *crowd(0, 300))
        shop.night(2, *(row.replace(email(number), "") for number, row in enumerate(crowd(300, 500), 300)))
        assert len(workspace.rows("customers")) == 500


class TestAudiences:
    @pytest.fixture
    def shop(self, workspace):
        shop = Mailing(workspace)
        shop.configure(CHOSEN)
        shop.segment("int(id) < 160")
        shop.night(1, *crowd(0, 600))
        return shop

    @pytest.mark.parametrize(
        ("where", "words", "size"),
        [
            ("int(id) < 100", "lose 60 of its 150 rows (0 added, 0 changed, 60 removed)", 90),
            ("int(id) >= 460", "lose 150 of its 150 rows (150 added, 0 changed, 150 removed)", 150),
            ("int(id) < 460", "grow from 150 rows to 450 (300 added, 0 changed, 0 removed)", 450),
        ],
    )
    def test_a_large_swing_is_held(self, shop, where, words, size):
        shop.segment(where)
        error = shop.night(2, code=1).err
        assert words in error
        assert len(shop.files) == 1
        assert "`mail` is held" in shop.workspace.seamline("status", "--day", day(2), code=1).out
        follow(shop.workspace, error)
        shop.night(3, crowd(20, 21)[0] + "true")
        assert len(shop.recipient) in (size, size - 1)
        assert "Nothing is held" in shop.workspace.seamline("accept").out

    def test_a_full_export_is_guarded_too(self, shop):
        shop.configure("table: chosen")
        shop.night(2)
        shop.segment("int(id) >= 460")
        assert "150 added, 150 removed" in shop.night(3, code=1).err

    def test_a_hold_goes_once_the_cause_has(self, shop):
        shop.segment("false")
        shop.night(2, code=1)
        shop.segment("int(id) < 160")
        shop.night(3)
        assert shop.sent(3) == []
        assert "Nothing is held" in shop.workspace.seamline("accept").out

    def test_a_swing_that_was_accepted_twice_is_usual(self, shop):
        for number in range(2, 7):
            shop.segment(f"(int(id) - 10) div 150 = {(number - 1) % 4}")
            if (result := shop.night(number, code=int(number < 4))).code:
                follow(shop.workspace, result.err)
                shop.run(number)
        assert shop.recipient == [email(number) for number in range(150, 300)]

    def test_a_segment_of_the_day_may_hold_other_people_every_day(self, shop):
        shop.segment("int(id) % 4 = dayofmonth(current_date()) % 4")
        shop.night(2)
        assert len(shop.sent(2)) > 150

    @pytest.mark.parametrize("cause", ["its own swing", "a gap"])
    def test_opt_outs_and_erasures_go_out_while_it_is_held(self, shop, cause):
        shop.workspace.seamline("forget", "--email", email(1), "--yes")
        if cause == "its own swing":
            shop.segment("int(id) >= 460")
            shop.drop(2)
        error = shop.night(3, crowd(2, 3)[0] + "true", "13,DELETE,,,", code=1).err
        assert "only 2 removals for opt-outs and erasures went out" in error
        assert sorted(shop.sent(3)) == [f"{email(1)},removed", f"{email(2)},removed"]
        shop.night(4, crowd(4, 5)[0] + "true", code=1)
        assert shop.sent(4) == [f"{email(4)},removed"]
        follow(shop.workspace, error)
        shop.run(4)
        assert shop.recipient == [email(n) for n in (range(450, 600) if "swing" in cause else (0, *range(5, 150)))]


@pytest.mark.parametrize("days", [("--day", day(2)), ("--from", day(2), "--to", day(2), "--through", "export")])
def test_opt_outs_and_erasures_go_out_while_a_feed_is_held(workspace, days):
    shop = Mailing(workspace)
    shop.add_suppression_list()
    shop.night(1, *crowd(0, 150))
    workspace.seamline("forget", "--email", email(1), "--yes")
    shop.drop(2, *(f"{number},DELETE,,," for number in range(60, 160)))
    shop.suppress(email(2))
    result = workspace.seamline("run", *days, code=1)
    assert "sent 2 removals for `mail`, and nothing else" in result.out
    assert sorted(shop.sent(2)) == [f"{email(1)},removed", f"{email(2)},removed"]
    shop.night(2)
    assert shop.recipient == [email(number) for number in (0, *range(3, 150))]
