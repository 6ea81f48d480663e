"""`seamline up`. The tests share one Airflow. The one that ends it comes last, which spares another start."""

import fcntl
import json
import signal
import socket
import sqlite3
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from seamline.lake.runs import StepRecord
from seamline_cli.common import open_project
from seamline_cli.up.sqlite import CONNECT_ARGUMENTS
from tests.support.desk import make_desk
from tests.support.live import seamline_up
from tests.support.loopback import wait_for
from tests.support.recorder import recording

pytestmark = [pytest.mark.server, pytest.mark.timeout(1200)]

DAG_FILE = """
    import os

    from airflow.sdk import task

    from seamline_airflow.factory import make_dags

    dag, maintenance = make_dags(os.environ["SEAMLINE_PROJECT"])
    with maintenance:
        task(lambda: os.kill(os.getpid(), 9), task_id="killed", retries=0)() >> maintenance.get_task("maintain")
        task(lambda: 1 / 0, task_id="divides", retries=0)() >> maintenance.get_task("maintain")
"""


@pytest.fixture(scope="module")
def pager():
    with recording() as server:
        yield server


@pytest.fixture(scope="module")
def shop(tmp_path_factory, make_shop):
    """Its deadline is minutes away, and yesterday's load took two hours."""
    deadline = datetime.now(UTC) + timedelta(minutes=5)
    shop = make_shop(tmp_path_factory.mktemp("up"), f'deadline: "{deadline:%H:%M}"\nalerts: {{to: {{webhook: pager}}}}')
    slow = StepRecord("load.orders", True, deadline.isoformat(), 7200, "")
    shop.write("dags/shop.py", DAG_FILE)
    open_project(shop.root).lake.runs.write(shop.today - timedelta(days=1), slow)
    return shop


@pytest.fixture(scope="module")
def running_airflow(shop, pager):
    variables = {
        "AIRFLOW_CONN_PAGER": json.dumps({"conn_type": "http", "host": pager.url}),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_ASYNC": "not the user's own Airflow",
    }
    started = []
    with ExitStack() as stack:

        def start_unless_running():
            if not started or started[-1].process.poll() is not None:
                started.append(stack.enter_context(seamline_up(shop.root, **variables)))
            return started[-1]

        yield start_unless_running


@pytest.fixture
def airflow(running_airflow):
    return running_airflow()


@pytest.fixture(scope="module")
def scheduled(running_airflow, shop, pager):
    """The first run, which would hold up any other. Its file comes once the deadline's alert has."""
    dag = running_airflow().dag(shop.dag_id)
    dag.unpause()
    [run] = dag.airflow.wait_for(lambda: dag.runs("scheduled"))
    dag.airflow.wait_for(lambda: alerts(pager, dag))
    shop.drop(shop.today)
    return dag.finish(run)


def alerts(pager, dag):
    return [alert for posted in pager.posted if f"/dags/{dag.id}/runs/" in str((alert := posted.json())["links"])]


def family(airflow):
    return psutil.Process(airflow.process.pid).children(recursive=True)


def living(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_alive, processes))


def test_it_listens_on_one_loopback_port_and_the_pages_need_the_printed_login(airflow, shop):
    airflow.dag(shop.dag_id)
    ours = {process.pid for process in family(airflow)}
    listening = {each.laddr for each in psutil.net_connections() if each.status == "LISTEN" and each.pid in ours}
    assert [f"http://{ip}:{port}" for ip, port in listening] == [airflow.url]
    assert airflow.url.startswith("http://127.0.0.1:")
    assert airflow.session().get(f"{airflow.url}/seamline/", allow_redirects=False).status_code == 401
    assert "shop" in airflow.session("admin").get(f"{airflow.url}/seamline/").text
    assert (shop.root / "airflow").stat().st_mode & 0o777 == 0o700
    assert not [log for log in shop.root.glob("airflow/*.log") if airflow.logins["admin"] in log.read_text()]


def test_a_second_start_is_refused(airflow, shop, workspace):
    assert "already running" in workspace.seamline("up", "--project", shop.root, "--port", 0, code=2).err


def test_it_warns_of_the_deadline_while_a_file_is_late(scheduled, airflow, shop, pager):
    assert (scheduled, shop.today in shop.loaded_days()) == ("success", True)
    dag = airflow.dag(shop.dag_id)
    [alert] = alerts(pager, dag)
    assert (alert["kind"], alert["day"]) == ("deadline", str(shop.today))
    assert "`wait.office.orders`. Going by recent days, the rest takes 2 h" in alert["what_happened"]
    assert alert["held_up"] == "The table `orders`; the export `orders`."
    assert alert["links"]["Run"].startswith("http://127.0.0.1:")
    assert f"/dags/{shop.dag_id}/runs/scheduled" in alert["links"]["Run"]


@pytest.mark.usefixtures("scheduled")
def test_it_survives_a_backfill_of_seven_days_and_a_range_beside_it(airflow, shop, pager):
    later = [day + timedelta(days=7) for day in shop.week]
    for day in (*shop.week, *later):
        shop.drop(day)
    dag = airflow.dag(shop.dag_id)
    dag.backfill(shop.week[0], shop.week[-1])
    whole = dag.trigger(**{"from": str(later[0]), "to": str(later[-1])})

    assert [dag.finish(run) for run in (whole, *dag.runs("backfill"))] == ["success"] * 8
    assert shop.loaded_days() == [*shop.week, *later, shop.today]
    assert not [log for log in shop.root.glob("airflow/*.log") if "database is locked" in log.read_text()]
    assert "warning" not in airflow.stderr.read_text()
    assert [alert["kind"] for alert in alerts(pager, dag)] == ["deadline"]


def test_a_task_that_is_killed_alerts_when_its_run_ends_and_one_that_has_alerted_does_not_again(airflow, shop, pager):
    dag = airflow.dag(f"{shop.dag_id}_maintenance")
    dag.unpause()
    airflow.wait_for(lambda: len(alerts(pager, dag)) >= 2)
    raised, killed = alerts(pager, dag)
    assert raised["what_happened"] == "the task failed unexpectedly (ZeroDivisionError)"
    assert killed["title"].endswith("killed failed")
    assert "it was killed" in killed["what_happened"]


def test_on_call_settles_a_day_from_the_ui_and_a_backfill_stitches_once(airflow, shop, tmp_path):
    desk = make_desk(tmp_path, shop.root / "dags")
    for day in (2, 3):
        desk.write(f"drops/people_2025-01-0{day}.csv", f"id\nperson{day}@example.com\n")
        for name in ("notes", "more"):
            desk.write(f"drops/{name}_2025-01-0{day}.csv", "id\n1\n")
    dag = airflow.dag("seamline_desk")
    dag.unpause()
    dag.backfill("2025-01-02", "2025-01-03")
    runs = dag.runs("backfill")
    assert [dag.finish(run) for run in runs] == ["success"] * 2
    assert sorted(dag.tasks(run)["stitch"] for run in runs) == ["skipped", "success"]
    assert (desk.rows("customer_360", "email"), len(desk.rows("notes"))) == ([("person3@example.com",)], 4)

    desk.write("drops/people_2025-01-04.csv", "id\n")
    run = dag.trigger(day="2025-01-04")
    assert "is empty" in dag.answer(run, "office.load_people", "Accept")["body"]
    assert "notes_2025-01-04.csv" in dag.answer(run, "office.wait_notes", "Look again")["body"]
    dag.answer(run, "office.wait_notes", "Go on without it")
    airflow.wait_for(lambda: dag.tasks(run)["slow.wait_notes"] == "deferred")
    airflow.api("PATCH", f"{dag.path_of(run)}/taskInstances/slow.wait_notes", new_state="success")
    dag.answer(run, "export_unwanted", "Reject")
    assert not list(desk.root.glob("out/*"))
    assert "`people` (0 rows)" in dag.answer(run, "export_wanted", "Approve")["body"]

    assert dag.finish(run) == "failed"
    unsent = {task: state for task, state in dag.tasks(run).items() if state != "success"}
    assert unsent == dict.fromkeys(("export_unwanted", "export_forgotten", "export_fresh"), "failed")
    assert [file.name for file in desk.root.glob("out/*.csv")] == ["wanted.csv"]
    assert "admin rejected it" in (desk.root / "lake/runs/2025-01-04/export.unwanted.json").read_text()
    assert (desk.rows("people"), len(desk.rows("notes"))) == ([], 4)
    links = airflow.api("GET", f"{dag.path_of(run)}/taskInstances/export_fresh/links")["extra_links"]
    assert links["The day"].endswith("/seamline_desk/days/2025-01-04")
    airflow.wait_for((desk.root / "followed_2025-01-04").exists)


def test_it_restarts_a_service_that_dies_and_nothing_outlives_it_but_its_state(airflow, shop):
    def triggerers():
        keepers = psutil.Process(airflow.process.pid).children()
        return [child for keeper in keepers if "triggerer" in keeper.cmdline() for child in keeper.children()]

    airflow.api("POST", "variables", key="kept", value="yes")
    [dying] = triggerers()
    orphans = dying.children()
    dying.kill()
    wait_for(lambda: "Airflow's triggerer stopped (exit code 137); restarting it" in airflow.stderr.read_text())
    wait_for(lambda: not living(orphans) and len(psutil.Process(airflow.process.pid).children()) == 4 and triggerers())

    children = family(airflow)
    airflow.process.kill()
    airflow.process.wait()
    wait_for(lambda: not living(children))
    with (shop.root / "airflow/lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)

    with seamline_up(shop.root) as again:
        assert again.logins == airflow.logins
        assert again.api("GET", "variables/kept")["value"] == "yes"
        children = family(again)
        again.process.send_signal(signal.SIGINT)
        assert again.process.wait() == 0
        assert not living(children)


def test_a_taken_port_and_a_faulty_project_are_refused_before_anything_starts(workspace):
    workspace.configure("name: shop\ndeadline: 6am")
    assert "24-hour clock" in workspace.seamline("up", "--port", 0, code=2).err
    workspace.configure("name: shop")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another with --port" in workspace.seamline("up", "--port", taken.getsockname()[1], code=2).err


def test_a_savepoint_holds_the_lock_so_that_no_rival_write_can_fail_it(tmp_path):
    ours = sqlite3.connect(tmp_path / "db", **CONNECT_ARGUMENTS).cursor()
    ours.executescript("PRAGMA journal_mode=WAL; CREATE TABLE runs (day)")
    ours.execute("SAVEPOINT backfill").execute("SELECT * FROM runs").fetchall()
    with pytest.raises(sqlite3.OperationalError, match="locked"):
        sqlite3.connect(tmp_path / "db", timeout=0).execute("INSERT INTO runs VALUES (1)")
    assert ours.execute("INSERT INTO runs VALUES (2)").rowcount == 1
