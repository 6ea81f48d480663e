"""The production shape: docker-compose.yaml's own commands and settings, as plain processes on PostgreSQL."""

import json
from datetime import date

import pytest
import requests

from tests.support.compose import REPOSITORY, Stack, compose_services
from tests.support.mail import mailbox
from tests.support.workspace import Workspace

pytestmark = [pytest.mark.server, pytest.mark.timeout(1200)]

SERVERS = {"postgres", "api-server", "scheduler", "dag-processor", "triggerer", "stream"}


@pytest.fixture(scope="module")
def mails():
    with mailbox() as box:
        yield box


@pytest.fixture(scope="module")
def stack(tmp_path_factory, mails):
    with Stack(tmp_path_factory.mktemp("compose")) as stack:
        stack.dot_env["AIRFLOW_CONN_SMTP_DEFAULT"] = json.dumps(mails.connection)
        yield stack


@pytest.fixture(scope="module")
def shop(stack, make_shop):
    return make_shop(stack.root / "project", "alerts: {to: [{email: oncall@example.com}]}")


@pytest.fixture(scope="module")
def dag(stack, shop):
    """After its first scheduled run, which would hold up any other."""
    stack.up("demo", *sorted(SERVERS))
    dag = stack.airflow().dag(shop.dag_id)
    dag.unpause()
    [run] = dag.airflow.wait_for(lambda: dag.runs("scheduled"))
    dag.airflow.wait_for(lambda: dag.tasks(run).get("office.wait_orders") == "deferred")
    dag.while_waiting = dag.tasks(run)
    shop.drop(shop.today)
    dag.finish(run)
    return dag


def test_compose_accepts_the_file_and_it_has_the_production_shape(tmp_path):
    services = compose_services(tmp_path, "--profile", "demo")
    assert set(services) - set(compose_services(tmp_path)) == {"demo", "s3", "sftp"}
    lasting = {name for name, service in services.items() if service["restart"] != "no"}
    assert lasting == {name for name in services if "healthcheck" in services[name]} == SERVERS | {"s3", "sftp"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert {service["user"] for name, service in services.items() if name != "postgres"} == {"50000:50000"}
    assert "\nUSER 50000:50000\n" in (REPOSITORY / "Dockerfile").read_text()


def test_secrets_are_made_once_for_their_owner_alone_and_with_no_line_end(tmp_path):
    def made():
        with Stack(tmp_path) as stack:
            stack.up("secrets")
        return {file.name: file.read_text() for file in (tmp_path / "secrets").iterdir() if file.name != "database-url"}

    first = made()
    assert made() == first
    assert len(set(first.values())) == 5
    assert all(len(secret) > 40 and "\n" not in secret for secret in first.values())
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "secrets").iterdir()} == {0o600}


def test_a_scheduled_run_waits_and_finishes_when_the_late_file_arrives(dag, shop):
    assert dag.while_waiting["office.fetch_orders"] is None
    assert list(dag.runs("scheduled").values()) == ["success"]
    assert shop.today in shop.loaded_days()
    assert f"{shop.today}.csv" in shop.exports()


def test_a_backfill_of_seven_days_through_the_rest_api(dag, shop, mails):
    for day in shop.week:
        shop.drop(day)
    exports, alerts = shop.exports(), len(mails.mails)
    run = dag.trigger(**{"from": str(shop.week[0]), "to": str(shop.week[-1])})
    assert dag.finish(run) == "success"
    assert set(shop.week) <= set(shop.loaded_days())
    assert (shop.exports(), len(mails.mails)) == (exports, alerts)


def test_a_corrupt_file_fails_one_task_and_sends_one_alert_until_it_is_replaced(dag, shop, mails):
    day = date(2025, 6, 2)
    shop.drop(day, cut_short=True)
    run = dag.trigger(day=str(day))
    assert dag.finish(run) == "failed"
    [task] = [task for task, state in dag.tasks(run).items() if state == "failed"]
    dag.airflow.wait_for(lambda: mails.mails)
    assert day not in shop.loaded_days()

    shop.drop(day)
    dag.clear(run, task)
    assert dag.finish(run) == "success"
    assert day in shop.loaded_days()
    assert f"{day}.csv" not in shop.exports(), "an earlier day was sent a later day's data"

    [mail] = mails.mails
    assert (mail["To"], mail["Subject"]) == ("oncall@example.com", f"[shop] {day}: {task} failed")
    body = mail.get_body().get_content()
    for told in (f"{day}.csv.gz", "the export `orders`", f"clear the task `{task}`", f"{dag.airflow.url}/dags/"):
        assert told in body
    assert "customer.example" not in body


def test_the_streaming_endpoint_takes_events_with_a_token(dag, stack, shop, workspace):
    def post(**how):
        return dag.airflow.session().post(stack.local("http://stream:8787/stream/v0/data/tills"), json={"id": 1}, **how)

    assert post().status_code == 401
    token = workspace.seamline("token", "create", "till", "--stream", "tills", "--project", shop.root).out.strip()
    dag.airflow.wait_for(lambda: post(headers={"Authorization": f"Bearer {token}"}).ok)


def test_airflow_has_the_demos_connections_and_no_log_has_a_secret(dag, stack):
    secrets = [(stack.root / "secrets" / name).read_text() for name in ("postgres", "fernet", "api", "jwt")]
    logs = "".join(log.read_text() for log in stack.root.rglob("*.log") if log.is_file())
    assert not [secret for secret in (*secrets, *dag.airflow.logins.values()) if secret in logs]
    assert dag.airflow.api("GET", "connections/demo_sftp")["host"] == "127.0.0.1"


def test_the_demo_profile_takes_a_file_from_sftp_and_sends_people_to_s3(tmp_path, set_connection, capfd):
    with Stack(tmp_path) as stack:
        stack.up("s3", "sftp")
        for name, connection in json.loads((tmp_path / "secrets/demo.json").read_text()).items():
            set_connection(name, connection)
        Workspace(tmp_path / "project", capfd).run("2025-01-01", "--project", tmp_path / "project")
        with requests.Session() as anonymous:
            anonymous.trust_env = False
            assert not anonymous.get(stack.local("http://s3:9000/audiences")).ok
    assert (tmp_path / "demo/buckets/audiences/2025-01-01/everyone.csv").read_text().startswith("person_id,")
