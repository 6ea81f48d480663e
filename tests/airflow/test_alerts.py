"""Each kind of trouble in a real Dag gives one alert of its kind."""

import json

import pytest

from seamline.pgp import generate_key
from tests.support.loopback import reserved_port
from tests.support.recorder import recording

pytestmark = pytest.mark.server

PROJECT = """
    name: acme
    alerts: {to: [{webhook: mistyped}, {webhook: pager}]}
    couriers: {office: {url: drops, settle: 0}}
    destinations: {crm: {url: out}, partner: {url: out, pgp: {key_file: partner.asc}}}
"""


@pytest.fixture
def alerts(workspace, monkeypatch):
    workspace.write(
        "dags/acme.py",
        f"""
        from datetime import timedelta
        from seamline_airflow.factory import make_dags

        retry_at_once = {{"retries": 1, "retry_delay": timedelta(0), "retry_exponential_backoff": 0}}
        dag, *_ = make_dags({str(workspace.root)!r}, default_args=retry_at_once)
        """,
    )
    workspace.write("partner.asc", generate_key("Partner", None, days=10, bits=2048).public)
    with recording() as pager:
        monkeypatch.setenv("AIRFLOW_CONN_PAGER", json.dumps({"conn_type": "http", "host": pager.url}))
        yield lambda: sorted((posted.json() for posted in pager.posted), key=lambda alert: alert["kind"])


def feed(name, extra=""):
    return f"{name}: {{courier: office, files: '{name}_{{{{day}}}}.csv', key: [id], columns: {{id: integer}}, {extra}}}"


def ids(count):
    return "id\n" + "".join(f"{number}\n" for number in range(count))


def test_failures_alert_once_by_kind_however_often_they_are_tried(workspace, in_airflow, alerts):
    with reserved_port() as unanswered:
        workspace.configure(
            PROJECT.replace(
                "{office:", f"{{reviews: {{url: 'http://127.0.0.1:{unanswered}/r.csv', retries: 0}}, office:"
            )
            + f"""
    feeds:
      {feed("late")}
      {feed("dirty")}
      reviews: {{courier: reviews, key: [id], columns: {{id: integer}}}}
    exports: {{all: {{table: late, destination: crm, path: all.csv}}}}
    """
        )
        workspace.write("drops/dirty_2025-03-03.csv", "id\n1\nann@customer.example\n")
        states, _ = in_airflow('answer(run("dags/acme.py", "2025-03-03T02:00Z"))')

    assert states["reviews.fetch_reviews"] == "failed 2"
    failure, missing, rejects = alerts()
    assert [alert["kind"] for alert in alerts()] == ["failure", "missing-file", "rejects"]
    assert failure["title"] == "[acme] 2025-03-03: reviews.fetch_reviews failed"
    assert "late_2025-03-03.csv" in missing["what_happened"]
    assert missing["held_up"] == "The table `late`; the export `all`."
    assert "mark it a success" in missing["what_to_do"]
    assert "dirty_2025-03-03.csv: 1 of 2 rows are bad" in rejects["what_happened"]
    assert rejects["links"]["Feed"].endswith("/seamline_acme/feeds/dirty")
    assert "/tasks/office.parse_dirty" in rejects["links"]["Task"]
    assert "customer.example" not in json.dumps(alerts())


def test_a_day_that_goes_on_warns_once_and_its_held_exports_add_no_alerts(workspace, in_airflow, alerts):
    workspace.configure(f"""{PROJECT}
    feeds:
      {feed("members", "load: truncate")}
      {feed("extras", "required: false")}
    exports:
      sent: {{table: members, destination: partner, path: sent.csv.pgp}}
      first: {{table: members, destination: crm, path: first.csv, fresh: [extras]}}
      second: {{table: members, destination: crm, path: second.csv, fresh: [extras]}}
    """)
    for day in (1, 2, 3):
        workspace.write(f"drops/members_2025-03-0{day}.csv", ids(200))
        workspace.write(f"drops/extras_2025-03-0{day}.csv", ids(1))
    workspace.seamline("run", "--from", "2025-03-01", "--to", "2025-03-03")
    workspace.write("drops/members_2025-03-04.csv", ids(900))

    states, _ = in_airflow('answer([run("dags/acme.py", "2025-03-04T02:00Z") for _ in range(2)][0])')

    assert (states["export_sent"], states["export_first"]) == ("success 1", "failed 1")
    assert [alert["kind"] for alert in alerts()] == ["key-expiry", "missing-file", "volume"]
    key, missing, volume = alerts()
    assert "partner.asc expires on" in key["what_happened"]
    assert missing["held_up"] == "The exports `first`, `second`. The day goes on with the last good data."
    assert volume["what_happened"].endswith("came to 900 rows; the usual is about 200.")


def test_id_churn_alerts_and_once_accepted_the_day_erases_and_exports(workspace, in_airflow, alerts):
    workspace.configure(f"""{PROJECT}
    privacy: {{requests: {{feed: requests, email: email}}}}
    feeds:
      people:
        courier: office
        files: people.csv
        key: [id]
        columns: {{id: string, email: {{tag: email}}, card: {{tag: fk-card}}}}
      requests: {{courier: office, files: requests.csv, key: [id], columns: {{id: string, email: string}}}}
    exports: {{all: {{table: customer_360, destination: crm, path: all.csv}}}}
    """)

    def drop(sharing_a_card, *requests):
        rows = (f"{number},,card{number // sharing_a_card}" for number in range(2200))
        workspace.write("drops/people.csv", "\n".join(["id,email,card", "ann,ann@customer.example,", *rows]))
        workspace.write("drops/requests.csv", "\n".join(["id,email", *requests]))

    drop(1)
    workspace.run("2025-03-02", through="stitch")
    drop(2, "1,ann@customer.example")
    (held, accepted), log = in_airflow("""
        answer([run("dags/acme.py", None, day="2025-03-03", accept=accept) for accept in (None, ["identities"])])
    """)

    assert (held["stitch"], held["export_all"]) == ("failed 1", "upstream_failed 0")
    [churn] = alerts()
    assert (churn["kind"], churn["day"]) == ("id-churn", "2025-03-03")
    assert "1,100 of 2,201 records" in churn["what_happened"]
    assert set(accepted.values()) == {"success 1"}
    assert "1 person erased" in log
    sent = (workspace.root / "out/all.csv").read_text()
    assert (len(sent.splitlines()), "customer.example" in sent + log) == (1 + 1100, False)
