"""Who may see a page, see customers' values on it, or act."""

import re
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from seamline_cli.common import open_project
from tests.support.pages import VALUES, hold_stock, post, run, url

pytestmark = pytest.mark.server

SHOP_PAGES = ("", "/feeds/customers", "/couriers/office", "/couriers/site", "/exports/by_town", "/identity")


def test_every_route_refuses_an_anonymous_or_a_forged_request(airflow, visit):
    script = "from seamline_airflow.pages.app import app\nfor r in app.routes: print('route', *r.methods, r.path)"
    listed = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True).stdout
    routes = re.findall(r"^route (\w+) (\S+)$", listed, re.MULTILINE)
    assert len(routes) == listed.count("route ") >= 10
    names = {"static": "pages.css", "feeds": "customers", "couriers": "site", "exports": "by_town"}
    page = visit(None, f"{airflow.url}/seamline/")
    expect(page.get_by_role("link", name="Sign in to Airflow")).to_be_visible()
    anonymous, forger, admin = airflow.session(), airflow.session(), airflow.session("admin")
    forger.cookies["_token"] = admin.cookies["_token"].rpartition(".")[0] + ".AAAA"
    for method, route in routes:
        name = next((name for kind, name in names.items() if f"/{kind}/" in route), "")
        path = route.format(dag_id="seamline_shop", day="2025-01-01", table="stock", name=name)
        address = f"{airflow.url}/seamline{path}"
        assert page.request.fetch(address, method=method, max_redirects=0).status == 401, route
        assert anonymous.request(method, address, allow_redirects=False).status_code == 401, route
        assert forger.request(method, address, allow_redirects=False).status_code in (401, 403), route
        if method == "GET":
            answer = admin.get(address)
            assert answer.status_code == 200, route
            assert answer.headers["Content-Security-Policy"].startswith("default-src 'none';")
    for path in ("docs", "openapi.json", "static/..%2Fapp.py", "static/app.py"):
        assert admin.get(f"{airflow.url}/seamline/{path}").status_code == 404


def test_a_viewer_sees_counts_and_reasons_but_no_customers_value(airflow):
    viewer, user = airflow.session("viewer"), airflow.session("user")
    seen = {path: viewer.get(url(airflow, "shop", path)) for path in SHOP_PAGES}
    assert [path for path, answer in seen.items() if not answer.ok or VALUES.search(answer.text)] == []
    assert "is not a" in seen["/feeds/customers"].text
    assert ">Accept<" not in seen[""].text
    shown = [path for path in SHOP_PAGES if VALUES.search(user.get(url(airflow, "shop", path)).text)]
    assert shown == ["/feeds/customers", "/exports/by_town", "/identity"]
    assert post(airflow, "viewer", url(airflow, "shop", "/identity"), term="c1").status_code == 403


def test_rights_to_one_couriers_dag_do_not_open_the_project(airflow):
    address = url(airflow, "shop_courier_weekly", "/identity")
    assert airflow.session("clerk").get(f"{airflow.url}/api/v2/dags/seamline_shop_courier_weekly").ok
    assert airflow.session("clerk").get(address).status_code == 403
    assert post(airflow, "clerk", address, term="c1").status_code == 403
    assert "Zelda" in post(airflow, "user", address, term="c1").text


def test_a_hold_is_accepted_only_by_an_editor_from_our_page_and_only_as_seen(airflow, visit, projects):
    hold_stock(projects / "held", "2025-01-02")
    holds, address = open_project(projects / "held").lake.holds, url(airflow, "held", "/holds/stock")
    form = {"change": holds.waiting()[0].change, "day": "2025-01-02"}
    assert post(airflow, "viewer", address, **form).status_code == 403
    elsewhere = ({"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:9"})
    for headers in (*elsewhere, {"Origin": "null"}, {}):
        assert post(airflow, "admin", address, headers, **form).status_code == 403
    own = {"Origin": f"http://{urlsplit(airflow.url).netloc}"}
    assert post(airflow, "admin", address, own, **form | {"change": "another"}).status_code == 409
    assert len(holds.waiting()) == 1

    dag = airflow.dag("seamline_held")
    stopped = dag.trigger(day="2025-01-02")
    for task, state in {"office.parse_stock": "success", "office.load_stock": "failed"}.items():
        airflow.api("PATCH", f"{dag.path_of(stopped)}/taskInstances/{task}", new_state=state)
    airflow.api("PATCH", dag.path_of(stopped), state="failed")
    hold_stock(projects / "held", "2025-01-02")

    page = visit("user", url(airflow, "held"))
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("h1")).to_have_text("Not finished yet")
    states = dag.tasks(stopped)
    assert [states[task] for task in ("office.parse_stock", "office.load_stock", "export_everything")] == [
        "success",
        None,
        None,
    ]
    assert dag.runs("manual") == {stopped: "queued"}
    [event] = airflow.api("GET", "eventLogs?event=seamline_accept")["event_logs"]
    assert (event["owner"], event["dag_id"]) == ("user", "seamline_held")
    assert run(projects / "held", "2025-01-02") == []
    page.reload()
    expect(page.locator("#exports")).to_contain_text("delivered")
