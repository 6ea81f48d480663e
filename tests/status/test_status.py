"""`seamline status`, and the day that it shares with the Today page."""

import json
from dataclasses import replace
from datetime import date, datetime

import pytest

from seamline.config.plan import Step, make_plan
from seamline.runner.steps import run_step
from seamline.status.day import find_lake, read_day
from seamline.status.feeds import FeedHistory
from seamline.status.problems import Attempt
from seamline.status.words import duration
from tests.support.feeds import DATED, day

PROJECT = """
    name: test
    %s
    couriers:
      office: {url: drops}
    feeds:
      items: {courier: office, files: %s, key: [id], max_bad_rows: 50%%, %s columns: {id: string, value: integer}}
    destinations:
      crm: {url: out}
    exports:
      everything: {table: items, destination: crm, path: "{{day}}.csv", %s}
"""


def configure(workspace, top="", feed="", export=""):
    workspace.configure(PROJECT % (top, DATED, feed, export))


def status(workspace, *options, code=0):
    return json.loads(workspace.seamline("status", "--json", *options, code=code).out)


def as_of(workspace, moment, attempts=None):
    context = workspace.context()
    return read_day(context, find_lake(context), None, datetime.fromisoformat(moment), attempts or {})


def test_a_finished_day_shows_each_feed_and_export_also_after_a_rerun(workspace, feed):
    configure(workspace)
    feed.drop("2025-01-01.csv", "a,1")
    feed.drop("2025-01-02.csv", "b,2", "b,3", "c,4", "d,secret")
    for number in (1, 2, 2):
        workspace.run(day(number))

    found = status(workspace)
    assert (found["day"], found["state"], found["headline"], found["problems"]) == (day(2), "done", "All done", [])
    [items], [export] = found["feeds"], found["exports"]
    assert [items[key] for key in ("files", "read", "loaded", "rejected", "table_rows")] == [1, 4, 2, 1, 3]
    assert [each["read"] for each in items["trend"]][-3:] == [0, 1, 4]
    assert (export["note"], export["sent"]["rows"], export["trend"][-3:]) == ("delivered", 3, [0, 1, 3])
    assert [each["state"] for each in found["trend"]][-3:] == ["off", "done", "done"]
    assert status(workspace, "--day", day(1))["feeds"][0]["read"] == 1

    text = workspace.seamline("status").out
    assert "✓ All done" in text
    assert "✓ delivered" in text
    assert "secret" not in text + json.dumps(found)


def test_a_missing_file_says_what_it_holds_up_and_what_to_do(workspace, feed):
    configure(workspace)
    feed.drop("2025-01-01.csv", "a,1")
    workspace.run(day(1))
    workspace.run(day(3), code=1)

    text = workspace.seamline("status", code=1).out
    assert "✗ 1 problem is holding up 1 export" in text
    assert "✗ `items` has not arrived\n  no file matches 2025-01-03.csv" in text
    assert "  Holds up: everything\n  To do: Ask the sender" in text
    assert text.count("Ask the sender") == 1
    assert "2 days old" in text

    feed.drop("2025-01-02.csv")
    feed.drop("2025-01-03.csv", "b,2")
    workspace.run(day(3))
    assert status(workspace)["state"] == "done"


def test_a_hold_is_one_problem_until_it_is_published(workspace, feed):
    configure(workspace, feed="load: truncate,")
    feed.drop("2025-01-01.csv", "a,1")
    feed.drop("2025-01-02.csv")
    workspace.run(day(1))
    workspace.run(day(2), code=1)

    [problem] = status(workspace, code=1)["problems"]
    assert (problem["state"], problem["title"], problem["holds_up"]) == ("held", "`items` is held", ["everything"])
    assert "To accept: seamline accept items" in workspace.seamline("status", code=1).out
    assert status(workspace, "--day", day(1))["problems"] == []

    workspace.seamline("accept", "items")
    assert [each["remedy"] for each in status(workspace, code=1)["problems"]] == ["Run the day again to publish it."]
    workspace.run(day(2))
    assert status(workspace)["problems"] == []


def test_an_optional_feed_that_is_missing_holds_back_the_export_that_needs_it(workspace, feed):
    configure(workspace, feed="required: false,", export="fresh: items")
    workspace.run(day(1), code=1)
    found = status(workspace, code=1)
    assert (found["feeds"][0]["note"], found["feeds"][0]["newest_day"]) == ("went on without", None)
    assert [(each["state"], each["title"]) for each in found["problems"]] == [("held", "`everything` was not sent")]


def test_a_file_that_bears_yesterdays_date_counts_for_the_run_that_took_it(workspace, feed):
    configure(workspace, feed="day_offset: -1,")
    feed.drop("2025-01-01.csv", "a,1")
    workspace.run(day(2))
    [items] = status(workspace)["feeds"]
    assert (items["read"], items["newest_day"]) == (1, day(2))


def test_what_is_not_due_is_not_waited_for(workspace, feed):
    configure(workspace, feed="days: [thu],", export="days: [thu]")
    workspace.run("2025-01-01", through="load")
    found = status(workspace)
    assert (found["headline"], found["feeds"][0]["note"], found["exports"][0]["note"]) == ("All done", *["not due"] * 2)


def test_without_a_lake_it_says_so_and_makes_none(workspace):
    configure(workspace, 'deadline: "00:00"')
    result = workspace.seamline("status")
    assert "There is no lake" in result.err
    assert "Nothing has run" in result.out
    assert not (workspace.root / "lake").exists()


@pytest.mark.parametrize(
    ("schedule", "now", "current", "verdict", "state"),
    [
        ("0 2 * * *", "2025-01-03T03:30-05:00", day(3), "2 h 30 min left", "waiting"),
        ("0 2 * * *", "2025-01-03T01:00-05:00", day(2), "19 h overdue", "failed"),
        ("0 23 * * *", "2025-01-03T03:00-05:00", day(2), "3 h left", "waiting"),
        # The clocks go forward at 02:00.
        ("0 1 * * *", "2025-03-09T01:30-05:00", "2025-03-09", "3 h 30 min left", "waiting"),
    ],
)
def test_today_is_the_last_day_that_is_due(workspace, feed, schedule, now, current, verdict, state):
    configure(workspace, f'schedule: "{schedule}"\n    timezone: America/New_York\n    deadline: "06:00"')
    feed.drop("2025-01-01.csv", "a,1")
    workspace.run(day(1))
    found = as_of(workspace, now)
    assert (str(found.day), found.deadline.verdict, found.state) == (current, verdict, state)
    assert [problem.title for problem in found.problems] == ["The deadline has passed"] * (state == "failed")


def test_a_schedulers_word_counts_only_if_it_is_newer_than_the_lakes(workspace, feed):
    configure(workspace)
    feed.drop("2025-01-01.csv", "a,1")
    workspace.run(day(1))

    def feed_state(state, started):
        attempts = {date(2025, 1, 1): {Step("load", "items"): Attempt(state, datetime.fromisoformat(started))}}
        return as_of(workspace, "2025-01-01T12:00Z", attempts).feeds[0].state

    assert feed_state("failed", "1971-01-01T00:00Z") == "done"
    assert feed_state("failed", "9000-01-01T00:00Z") == "failed"
    assert feed_state("running", "9000-01-01T00:00Z") == "running"
    assert feed_state("cleared", "9000-01-01T00:00Z") == "waiting"


def test_durations_are_short():
    spans = {0.42: "0.4 s", 59.7: "1 min", 125: "2 min 5 s", 7200: "2 h", 40_000: "11 h", 90_000: "1 d 1 h"}
    assert {seconds: duration(seconds) for seconds in spans} == spans


def test_maintenance_does_not_begin_a_day(workspace, feed):
    configure(workspace)
    feed.drop("2025-01-01.csv", "a,1")
    workspace.run(day(1))
    run_step(workspace.context(day(2)), Step("maintain"))
    assert status(workspace)["day"] == day(1)


def test_a_refused_file_shows_its_counts_and_first_bad_rows_until_it_is_replaced(workspace, feed):
    configure(workspace)
    feed.drop("2025-01-01.csv", "good,1", *(f"bad{number},secret" for number in range(150)))
    workspace.run(day(1), code=1)
    found = status(workspace, code=1)
    [items] = found["feeds"]
    assert [items[key] for key in ("state", "files", "read", "loaded", "rejected")] == ["failed", 1, 151, 0, 150]
    assert "150 of 151 rows are bad" in found["problems"][0]["cause"]
    assert "secret" not in json.dumps(found)

    history = FeedHistory(workspace.context().project, workspace.context().lake, "items")
    rejects = history.rejects(history.files[0], 4, with_values=True)
    assert (rejects.total, [count for *_, count in rejects.reasons]) == (100, [150])
    assert rejects.rows[-1]["cells"] == {"id": "bad99", "value": "secret"}
    assert "secret" not in repr(history.rejects(history.files[0], 0, with_values=False))

    feed.drop("2025-01-01.csv", "good,1")
    workspace.run(day(1))
    assert not list(workspace.root.glob("lake/staged/*/*"))


@pytest.mark.parametrize("command", [("forget", "--email", "ann@mail.example", "--yes"), ("maintain",)])
def test_erasure_and_maintenance_reach_a_refused_files_rows(workspace, feed, command):
    workspace.configure(PROJECT.replace("id: string", "id: {tag: email}") % ("old_versions: 0", DATED, "", ""))
    feed.drop("2025-01-01.csv", "ann@mail.example,1")
    workspace.run(day(1))
    feed.drop("2025-01-02.csv", "ann@mail.example,secret")
    workspace.run(day(2), code=1)
    [note] = workspace.root.glob("lake/staged/*/*")
    assert "secret" in note.read_text()
    workspace.seamline(*command)
    assert not note.exists()


@pytest.mark.parametrize("has_failed", [True, False])
def test_a_wait_that_was_marked_a_success_is_no_longer_a_problem(workspace, feed, has_failed):
    configure(workspace)
    feed.drop("2025-01-01.csv", "a,1")
    workspace.run(day(1))
    if has_failed:
        workspace.run(day(2), code=1)
    context = replace(workspace.context(day(2)), skip_missing=True)
    for step in list(make_plan(context.project))[1:]:
        run_step(context, step)
    assert status(workspace)["headline"] == "Done, without some files"


def test_a_sensor_that_waits_is_named(workspace):
    configure(workspace)
    waiting = {Step("wait", "items", "office"): Attempt("running", datetime.fromisoformat("2025-01-01T02:00Z"))}
    assert as_of(workspace, "2025-01-01T03:00Z", {date(2025, 1, 1): waiting}).headline == "Waiting for items"
