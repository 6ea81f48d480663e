from dataclasses import replace
from datetime import UTC, datetime

import pytest

from seamline.sources.files.listing import wait_ends


@pytest.fixture
def shop(workspace):
    def configure(web="", export="", schedule="0 2 * * *"):
        workspace.configure(f"""
            name: test
            schedule: {schedule}
            timezone: America/New_York
            couriers:
              tills: {{url: drops}}
              web: {{url: drops, {web}}}
            feeds:
              sales: {{courier: tills, files: "sales_{{{{day}}}}.csv", key: id, columns: {{id: string}}}}
              visits: {{courier: web, files: "visits_{{{{day}}}}.csv", key: id, columns: {{id: string}}}}
            destinations: {{crm: {{url: out}}}}
            exports: {{all: {{table: sales, destination: crm, path: "{{{{day}}}}.csv", {export}}}}}
        """)

    return configure


def drop(workspace, feed, *days):
    for day in days:
        workspace.write(f"drops/{feed}_2025-01-0{day}.csv", f"id\n{day}\n")


def ids(workspace, feed):
    return [int(row[0]) for row in workspace.rows(feed, "id")]


def test_a_gap_in_a_range_stops_only_its_own_feed_and_the_exports(workspace, shop):
    shop()
    drop(workspace, "sales", 1, 2, 3, 4)
    drop(workspace, "visits", 1, 4)
    days = ("run", "--from", "2025-01-01", "--to", "2025-01-04", "--through", "export")
    assert "`visits` lacks files from `web` for 2025-01-02, 2025-01-03" in workspace.seamline(*days, code=1).err
    assert (ids(workspace, "sales"), ids(workspace, "visits")) == ([1, 2, 3, 4], [1, 4])
    assert not (workspace.root / "out").exists()

    workspace.seamline(*days, "--courier", "tills")
    drop(workspace, "visits", 2, 3)
    assert "no file is missing" in workspace.seamline(*days).err
    assert (workspace.root / "out/2025-01-04.csv").read_text() == "id\n1\n2\n3\n4\n"


def test_a_run_loads_only_the_couriers_named(workspace, shop):
    shop()
    drop(workspace, "sales", 1)
    assert "Did you mean `tills`?" in workspace.run("2025-01-01", "--courier", "till", code=2).err
    workspace.run("2025-01-01", "--courier", "tills")
    assert workspace.versions() == {"sales": 0}


def test_a_courier_is_left_out_on_days_off_its_schedule(workspace, shop):
    shop(web="schedule: 0 1 * * thu")
    drop(workspace, "sales", 1, 2, 3, 4)
    drop(workspace, "visits", 2, 4)
    workspace.seamline("run", "--from", "2025-01-01", "--to", "2025-01-03")
    workspace.run("2025-01-04")
    assert ids(workspace, "visits") == [2]
    workspace.run("2025-01-04", "--courier", "web")
    assert ids(workspace, "visits") == [2, 4]


@pytest.mark.parametrize(("own", "sent"), [("0 14 * * *", [True, False]), ("0 1 * * *", [False, False])])
def test_such_a_courier_is_fresh_if_its_last_run_before_the_day_loaded(workspace, shop, own, sent):
    shop(web=f"schedule: {own}", export="fresh: visits")
    drop(workspace, "sales", 2, 3)
    drop(workspace, "visits", 1)
    workspace.run("2025-01-01", "--courier", "web", through="load")
    for day, is_sent in zip((2, 3), sent, strict=True):
        told = workspace.run(f"2025-01-0{day}", "--courier", "tills", code=int(not is_sent)).err
        assert ("held back: the feed `visits`" in told) != is_sent


@pytest.mark.parametrize(
    ("schedule", "web", "day", "expected"),
    [
        ("0 2 * * *", "cutoff: 06:00", "2025-03-08", "2025-03-08T11:00Z"),
        ("0 2 * * *", "cutoff: 06:00", "2025-03-09", "2025-03-09T10:00Z"),
        ("0 22 * * *", "cutoff: 03:00", "2025-11-01", "2025-11-02T08:00Z"),
        ("0 22 * * *", "cutoff: 15:00, schedule: 0 14 * * *", "2025-01-01", "2025-01-01T20:00Z"),
    ],
)
def test_a_cutoff_follows_the_clock_whenever_the_run_starts(workspace, shop, schedule, web, day, expected):
    shop(web=web, schedule=schedule)
    context = replace(workspace.context(day), waiting_since=1)
    assert datetime.fromtimestamp(wait_ends(context, "web"), UTC) == datetime.fromisoformat(expected)


def test_past_the_cutoff_a_run_looks_once(workspace, shop):
    shop(web="cutoff: 06:00")
    drop(workspace, "sales", 1)
    assert "no file matches visits_2025-01-01.csv" in workspace.run(code=1).err


def test_a_file_that_was_waited_for_and_never_rewritten_is_not_fresh(workspace, shop):
    shop(web="cutoff: 06:00", export="fresh: visits")
    workspace.configure((workspace.root / "seamline.yaml").read_text().replace("visits_{{day}}", "visits"))
    drop(workspace, "sales", 1, 2)
    workspace.write("drops/visits.csv", "id\n1\n")
    workspace.run("2025-01-01")
    assert "held back: the feed `visits`" in workspace.run("2025-01-02", code=1).err
    workspace.write("drops/visits.csv", "id\n1\n2\n")
    assert "sent 2 rows" in workspace.run("2025-01-02").out


@pytest.mark.parametrize(
    ("web", "message"),
    [
        ("cutoff: 06:00, wait: 1h", "both say how long to wait"),
        ("cutoff: 6", "not a time of day"),
        ("schedule: hourly", "not a cron expression"),
        ("roles: Marketing", "Give this courier a `schedule`"),
    ],
)
def test_faulty_settings_are_named(workspace, shop, web, message):
    shop(web=web)
    assert message in workspace.seamline("check", code=2).err


def test_an_export_that_needs_approval_is_sent_by_no_command_without_it(workspace, shop):
    shop(export="approval: true")
    drop(workspace, "sales", 1)
    drop(workspace, "visits", 1)
    assert "held back: sending `sales` (1 row)" in workspace.run(code=1).err
    assert "needs approval" in workspace.seamline("resend", "all", "--day", "2025-01-01", code=1).err
    assert not list(workspace.root.glob("out/*"))

    assert "sent 1 row" in workspace.run("2025-01-01", "--approve", "all").out
    assert "unchanged" in workspace.run().out
    workspace.write("drops/sales_2025-01-01.csv", "id\n7\n8\n")
    assert "sending `sales` (2 rows)" in workspace.run(code=1).err
    assert (workspace.root / "out/2025-01-01.csv").read_text() == "id\n1\n"
    assert "sent 2 rows" in workspace.seamline("resend", "all", "--day", "2025-01-01", "--approve", "all").out
