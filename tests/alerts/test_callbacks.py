"""What a task's callback makes of endings that are slow to bring about in a real run."""

from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest

from seamline.errors import DataError, HeldBackError, MissingFileError, UnapprovedError
from seamline.lake.holds import HeldError
from seamline.lake.runs import StepRecord
from seamline_airflow.alerts import on_question
from seamline_airflow.connections.lookup import find_connection
from tests.support.recorder import recording

pytestmark = pytest.mark.server


@pytest.fixture
def pager(workspace, set_connection):
    workspace.configure("""
        name: acme
        schedule: 0 2 * * 1-6
        deadline: "06:00"
        alerts: {to: [{webhook: pager}, {webhook: boss, only: failure}]}
        couriers: {office: {url: drops}, web: {url: drops, schedule: "@hourly"}}
        feeds:
          people: {courier: office, files: a.csv, key: [id], columns: {id: string, email: {type: string, tag: email}}}
          visits: {courier: web, files: b.csv, key: [id], columns: {id: string}}
        destinations: {crm: {url: out}}
        exports:
          all: {table: customer_360, destination: crm, path: all.csv}
          few: {table: some, destination: crm, path: few.csv, fresh: visits}
          sundays: {table: some, destination: crm, path: sundays.csv, days: [sun]}
    """)
    workspace.write("sql/segments/some.sql", "SELECT person_id FROM customer_360")
    with recording() as server, recording() as server.boss:
        set_connection("pager", {"conn_type": "http", "host": server.url})
        set_connection("boss", {"conn_type": "http", "host": server.boss.url})
        yield server


@pytest.fixture
def tasks(workspace, pager):
    find_connection("pager")  # It imports Airflow without letting that take over this process's logging.
    from seamline_airflow.factory import make_dags

    dags = make_dags(workspace.root, default_args={"on_failure_callback": print})
    return {task.task_id: task for dag in dags for task in dag.tasks}


def context_of(task):
    run = SimpleNamespace(run_type="scheduled", conf={}, logical_date=datetime(2025, 3, 3, tzinfo=UTC))
    return {
        "task": task,
        "params": {},
        "dag_run": run,
        "run_id": "today",
        "ti": SimpleNamespace(xcom_push={}.__setitem__),
    }


@pytest.fixture
def fail(tasks, pager):
    from seamline_airflow.operators import StepFailed

    def alerts_of(task, error):
        before = len(pager.posted)
        ours, theirs = tasks[task].on_failure_callback
        assert theirs is print
        ours(context_of(tasks[task]) | {"exception": StepFailed(error) if isinstance(error, DataError) else error})
        return [posted.json() for posted in pager.posted[before:]]

    return alerts_of


def test_a_hold_of_stitch_is_id_churn_and_any_other_is_a_failure(fail):
    [churn] = fail("stitch", HeldError("too many would change"))
    assert (churn["kind"], list(churn["links"])) == ("id-churn", ["Task", "Today", "Identity"])
    assert churn["held_up"] == "Stitch; the customer 360 and segments; the exports `all`, `few`."
    assert "accept the hold" in churn["what_to_do"]
    assert fail("office.load_people", HeldError("too many would change"))[0]["kind"] == "failure"


def test_a_librarys_message_is_left_out(fail):
    [alert] = fail("stitch", ValueError("ann@customer.example"))
    assert alert["what_happened"] == "the task failed unexpectedly (ValueError)"


@pytest.mark.parametrize("order", [("checks", "export_few"), ("export_few", "checks")])
def test_a_failed_check_and_the_export_that_it_holds_give_one_alert(workspace, fail, order):
    workspace.context().lake.holds.block("some", "its query failed")
    errors = {"checks": DataError("its query failed"), "export_few": HeldBackError("held back", table="some")}
    [alert] = (alert for task in order for alert in fail(task, errors[task]))
    assert alert["held_up"] == "The export `few`."
    assert alert["what_to_do"] == "In Airflow, clear the task `refresh` with its downstream tasks."


def test_a_question_asks_for_an_answer(tasks, pager):
    on_question(context_of(tasks["export_all"]), "Send all?", "12 rows need approval", UnapprovedError("held back"))
    [alert] = (posted.json() for posted in pager.posted)
    assert (alert["kind"], alert["held_up"]) == ("approval", "The export `all`.")
    assert "Required Actions" in alert["what_to_do"]


def test_a_couriers_own_dag_names_the_exports_that_wait_and_each_channel_hears_of_them_once(fail, pager):
    [missing] = fail("web.wait_visits", MissingFileError("no file matches"))
    assert missing["held_up"] == "The table `visits`; the export `few`."
    assert pager.boss.posted == []
    assert fail("export_few", HeldBackError("held back", table="visits")) == []
    assert [posted.json()["title"] for posted in pager.boss.posted] == ["[acme] 2025-03-03: exports wait for visits"]


def test_a_run_that_sends_no_exports_does_not_say_that_they_are_held_up(fail, tasks):
    tasks["stitch"].through = "refresh"
    assert fail("stitch", DataError("no"))[0]["held_up"] == "Stitch; the customer 360 and segments."


@pytest.fixture
def fetched(workspace, tasks, pager):
    def alerts_after(*days, missing=0):
        for day in map(date.fromisoformat, days):
            record = StepRecord("fetch.office.people", True, "", 1, "", {"missing": missing})
            workspace.context().lake.runs.write(day, record)
        task = tasks["office.fetch_people"]
        task.on_success_callback[0](context_of(task))
        return [posted.json() for posted in pager.posted]

    return alerts_after


def test_days_that_the_schedule_has_skipped_are_told_once(workspace, tasks, pager):
    workspace.write("drops/b.csv", "id\n1\n")
    for number, day in enumerate(("2025-02-27", "2025-03-03")):
        workspace.write("drops/a.csv", f"id,email\n{number},\n")
        workspace.run(day, through="load")
    task = tasks["office.load_people"]
    for _ in range(2):
        task.on_success_callback[0](context_of(task))
    [alert] = (posted.json() for posted in pager.posted)
    assert alert["what_happened"] == "the feed `people` has not loaded 2025-02-28, 2025-03-01"
    assert "--from 2025-02-28 --to 2025-03-01" in alert["what_to_do"]


def test_a_required_file_is_told_of_however_long_it_has_been_missing(fetched):
    [alert] = fetched("2025-02-28", "2025-03-01", "2025-03-03", missing=1)
    assert alert["kind"] == "missing-file"
