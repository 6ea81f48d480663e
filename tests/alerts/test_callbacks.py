"""What a task's callback makes of endings that are slow to bring about in a real run."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from seamline.errors import DataError, HeldBackError, UnapprovedError
from seamline.lake.holds import HeldError
from seamline_airflow.alerts import on_question
from seamline_airflow.connections.lookup import find_connection
from tests.support.recorder import recording

pytestmark = pytest.mark.server


@pytest.fixture
def pager(workspace, set_connection):
    workspace.configure("""
        name: acme
        deadline: "06:00"
        alerts: {to: {webhook: pager}}
        couriers: {office: {url: drops}}
        feeds:
          people: {courier: office, files: a.csv, key: [id], columns: {id: string, email: {type: string, tag: email}}}
        destinations: {crm: {url: out}}
        exports:
          all: {table: customer_360, destination: crm, path: all.csv}
          few: {table: some, destination: crm, path: few.csv}
    """)
    workspace.write("sql/segments/some.sql", "SELECT person_id FROM customer_360")
    with recording() as server:
        set_connection("pager", {"conn_type": "http", "host": server.url})
        yield server


@pytest.fixture
def dag(workspace, pager):
    find_connection("pager")  # It imports Airflow without letting that take over this process's logging.
    from seamline_airflow.factory import make_dags

    return make_dags(workspace.root, default_args={"on_failure_callback": print})[0]


def context_of(dag, task):
    run = SimpleNamespace(run_type="scheduled", conf={}, logical_date=datetime(2025, 3, 3, tzinfo=UTC))
    return {
        "task": dag.get_task(task),
        "dag_run": run,
        "run_id": "today",
        "ti": SimpleNamespace(xcom_push={}.__setitem__),
    }


@pytest.fixture
def fail(dag, pager):
    from seamline_airflow.failures import StepFailed

    def alerts_of(task, error):
        before = len(pager.posted)
        ours, theirs = dag.get_task(task).on_failure_callback
        assert theirs is print
        ours(context_of(dag, task) | {"exception": StepFailed(error) if isinstance(error, DataError) else error})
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


def test_a_question_asks_for_an_answer(dag, pager):
    on_question(context_of(dag, "export_all"), "Send all?", "12 rows need approval", UnapprovedError("held back"))
    [alert] = (posted.json() for posted in pager.posted)
    assert (alert["kind"], alert["held_up"]) == ("approval", "The export `all`.")
    assert "Required Actions" in alert["what_to_do"]
