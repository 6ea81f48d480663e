import pytest

from tests.support.feeds import DATED
from tests.support.loopback import reserved_port
from tests.support.mailing import Mailing, crowd, email
from tests.support.recorder import recording

DAG = """
    from seamline_airflow.factory import make_dags  # An Airflow Dag
    dag, *others = make_dags("{root}", default_args={{"retry_delay": 0, "retries": 1}})
"""


@pytest.fixture
def dag_file(workspace):
    return workspace.write("dags/project.py", DAG.format(root=workspace.root))


@pytest.mark.server
def test_the_sensor_defers_until_a_late_file_comes(feed, dag_file, in_airflow):
    feed.configure(f"courier: office, files: {DATED}", courier="wait: 1h, poll: 1s")
    states, log = in_airflow(f"""
        import logging, pathlib, threading
        class DeliverOnceDeferred(logging.Handler):
            def emit(self, record):
                if "running trigger in line" in record.getMessage():
                    late = pathlib.Path("drops/2025-01-01.csv")
                    threading.Timer(2, late.write_text, ["id,value\\n1,late\\n"]).start()
        import airflow.sdk
        logging.getLogger("airflow.sdk.definitions.dag").addHandler(DeliverOnceDeferred())
        answer(run("{dag_file}", "2025-01-01T02:00Z"))
    """)
    assert "running trigger in line" in log
    assert set(states.values()) == {"success 1"}
    assert feed.rows == ["1,late"]


@pytest.mark.server
def test_a_missing_or_bad_file_fails_at_once_and_logs_no_customer_value(feed, dag_file, in_airflow):
    feed.configure(f"courier: office, files: {DATED}", columns="at: date", courier="wait: 1s, poll: 1s")
    feed.drop("2025-01-02.csv", "1,Zebedee,Zebedee", header="id,value,at")
    (missing, bad, skipped), log = in_airflow(f"""
        answer([
            run("{dag_file}", "2025-01-01T02:00Z"),
            run("{dag_file}", "2025-01-02T02:00Z"),
            run("{dag_file}", None, day="2025-01-01", skip_missing=True),
        ])
    """)
    assert (missing["office.wait_items"], missing["office.load_items"]) == ("failed 1", "upstream_failed 0")
    assert "no file matches 2025-01-01.csv" in log
    assert (bad["office.fetch_items"], bad["office.parse_items"]) == ("success 1", "failed 1")
    assert "Zebedee" not in log
    assert set(skipped.values()) == {"success 1"}


@pytest.mark.server
def test_transient_failures_are_retried_and_an_optional_drop_is_then_gone_without(
    workspace, dag_file, in_airflow, set_connection
):
    with recording() as api, reserved_port() as port:
        api.answer = lambda _: (503, {}, b"") if len(api.posted) == 1 else (200, {}, b"id\n1\n")
        set_connection("down", {"conn_type": "sftp", "host": "127.0.0.1", "port": port, "login": "a", "password": "b"})
        workspace.configure(f"""
            name: acme
            couriers: {{site: {{url: "{api.url}/a.csv", retries: 0}}, partner: {{url: "sftp://down@/in"}}}}
            feeds:
              items: {{courier: site, key: id, columns: {{id: string}}}}
              extras: {{courier: partner, files: b.csv, required: false, key: id, columns: {{id: string}}}}
        """)
        states, log = in_airflow(f'answer(run("{dag_file}", "2025-01-01T02:00Z"))')
    retried = {task: state for task, state in states.items() if state != "success 1"}
    assert retried == {"site.fetch_items": "success 2", "partner.fetch_extras": "success 2"}
    assert "nothing was fetched from the courier `partner`" in log
    assert workspace.rows("items") == [{"id": "1"}]


@pytest.mark.server
def test_a_run_stops_where_it_is_asked_to(workspace, dag_file, in_airflow):
    workspace.seamline("init", ".")
    (workspace.root / "dags/seamline_dag.py").unlink()
    states, _ = in_airflow(f'answer(run("{dag_file}", "2025-01-01T02:00Z", through="load"))')
    assert {task for task, state in states.items() if state.startswith("skipped")} == {
        "stitch",
        "refresh",
        "export_everyone",
    }
    assert workspace.versions() == {"customers": 0}


@pytest.mark.server
def test_the_sensor_and_operators_work_in_a_users_own_dag(feed, in_airflow):
    feed.configure(f"courier: office, files: {DATED}")
    feed.drop("2024-12-31.csv", "1,a", "2,b")
    own = feed.workspace.write(
        "dags/own.py",
        f"""
        from pathlib import Path
        from airflow.sdk import DAG, task
        from seamline_airflow.operators import FetchOperator, LoadOperator
        from seamline_airflow.sensors import FileDropSensor

        shared = dict(project="{feed.workspace.root}", feed="items", day="{{{{ macros.ds_add(ds, -1) }}}}")
        with DAG("own") as dag:
            load = LoadOperator(task_id="load", **shared)
            FileDropSensor(task_id="wait", courier="office", **shared) >> FetchOperator(
                task_id="fetch", courier="office", **shared
            ) >> load
            LoadOperator(task_id="misspelt", **shared | dict(feed="itmes"))

            @task
            def report(counts, day):
                Path("loaded").write_text(f"{{counts['loaded']}} on {{day}}")

            report(load.output, "{{{{ macros.seamline.day_of_run(dag_run, 'America/Chicago') }}}}")
        """,
    )
    states, log = in_airflow(f'answer(run("{own}", "2025-01-01T02:00Z"))')
    assert states.pop("misspelt") == "failed 1"
    assert "Did you mean `load.items`?" in log
    assert set(states.values()) == {"success 1"}
    assert (feed.workspace.root / "loaded").read_text() == "2 on 2024-12-31"


@pytest.mark.server
def test_opt_outs_go_out_while_a_load_is_held(workspace, dag_file, in_airflow):
    shop = Mailing(workspace)
    shop.add_suppression_list()
    shop.night(1, *crowd(0, 150))
    shop.drop(2, *(f"{number},DELETE,,," for number in range(60, 160)))
    shop.suppress(email(2))
    (held, removed, accepted), _ = in_airflow(f"""
        import pathlib
        answer([
            run("{dag_file}", None, day="2025-01-02"),
            pathlib.Path("out/2025-01-02/mail.csv").read_text().splitlines()[1:],
            run("{dag_file}", None, day="2025-01-02", accept=["customers"]),
        ])
    """)
    assert (held["office.load_customers"], held["removals"]) == ("failed 1", "success 1")
    assert (held["export_mail"], removed) == ("upstream_failed 0", [f"{email(2)},removed"])
    assert (accepted["refresh"], accepted["removals"]) == ("success 1", "skipped 1")
