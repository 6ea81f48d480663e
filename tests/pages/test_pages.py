"""The pages, from a real API server under a base URL, in headless Chromium."""

import hashlib
import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from seamline.runner.walk import run_day
from seamline_cli.common import open_project
from seamline_example.sample.reviews_api import make_reviews, serve_reviews
from tests.support.api_server import api_server, chromium
from tests.support.loopback import PATIENCE

pytestmark = pytest.mark.server
expect.set_options(timeout=PATIENCE * 1000)

REPOSITORY = Path(__file__).parents[2]
MARKUP = "<img src=x onerror=alert(1)>"
SHOP = """
name: shop
rates: {per_thousand_requests: 250}
couriers:
  office: {url: drops}
  site: {url: "%s", paging: {type: cursor, next: next}}
  weekly: {url: drops, schedule: "0 5 * * 0"}
feeds:
  customers:
    courier: office
    files: "{{day}}/customers.csv"
    key: [id]
    max_bad_rows: 90%%
    columns:
      id: string
      name: {type: string, tag: full-name}
      email: {type: string, tag: email}
      phone: {type: string, tag: phone}
      card: {type: string, tag: fk-card}
      town: string
      points: integer
  stock: {courier: office, files: "{{day}}/stock.csv", load: truncate, columns: {item: string}}
  reviews: {courier: site, read: {row_path: reviews}, key: [review_id], columns: {review_id: string}}
  prices: {courier: weekly, files: "{{day}}/prices.csv", load: truncate, required: false, columns: {item: string}}
destinations:
  crm: {url: out}
exports:
  by_town: {table: customers, destination: crm, path: "{{day}}/town={{column.town}}/people.csv"}
"""
SMALL = """
name: %s
lake: %s
couriers: {office: {url: drops}}
feeds: {stock: {courier: office, files: "{{day}}/stock.csv", load: truncate, columns: {item: string}}}
destinations: {crm: {url: out}}
exports: {everything: {table: stock, destination: crm, path: "{{day}}.csv"}}
"""
CUSTOMERS = [
    "id,name,email,phone,card,town,points",
    "c1,Zelda Quillfeather,zelda@quill.example,415-555-0134,K1,Wexcombe,1",
    "c2,Zelda Quillfeather,Zelda@Quill.example,(415) 555 0134,,Wexcombe,2",
    f"c3,{MARKUP},,,K1,Wexcombe,3",
    "c4,Barnaby Quillfeather,barnaby@other.example,212-555-0177,,Wexcombe,4",
    *(f"p{n},Name{n} Family{n},none@none.com,,,Wexcombe,0" for n in range(5)),
    *(f"bad{n},Rejected Ottoline,,,,Wexcombe,{MARKUP}" for n in range(25)),
    "short,Ragged Ottoline",
]
VALUES = re.compile("zelda|quill|ottoline|wexcombe|none@none|onerror|customers:c1", re.IGNORECASE)
SHOP_PAGES = ("", "/feeds/customers", "/couriers/office", "/couriers/site", "/exports/by_town", "/identity")


def drop(project, path, *lines):
    (project / "drops" / path).parent.mkdir(parents=True, exist_ok=True)
    (project / "drops" / path).write_text("\n".join(lines) + "\n")


def run(project, day):
    """The failures."""
    steps = run_day(open_project(project, date.fromisoformat(day)), "export")
    return [str(each.result) for each in steps if isinstance(each.result, Exception)]


def hold_stock(project, day):
    drop(project, f"{day}/stock.csv", "item")
    [failure] = run(project, day)
    assert "held" in failure


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    root = tmp_path_factory.mktemp("projects")
    lakes = dict.fromkeys(("shop", "held", "refused", "crashed", "empty", "broken"), "lake") | {
        "far": "s3://far@b/lake"
    }
    for name, lake in lakes.items():
        (root / name).mkdir()
        (root / name / "seamline.yaml").write_text(SMALL % (name, lake))
        drop(root / name, "2025-01-01/stock.csv", "item", "nails")
    with serve_reviews(make_reviews(["c1"], date(2025, 1, 1), 3)) as url:
        (root / "shop/seamline.yaml").write_text(SHOP % url)
        drop(root / "shop", "2025-01-01/customers.csv", *CUSTOMERS)
        assert run(root / "shop", "2025-01-01") == run(root / "held", "2025-01-01") == []
        drop(root / "shop", "2025-01-02/customers.csv", CUSTOMERS[0])
        hold_stock(root / "shop", "2025-01-02")
    assert run(root / "crashed", "2025-01-01") == []
    return root


@pytest.fixture(scope="module")
def airflow(projects, tmp_path_factory):
    with socket.socket() as bucket:
        bucket.bind(("127.0.0.1", 0))
        extra = {
            "endpoint_url": f"http://127.0.0.1:{bucket.getsockname()[1]}",
            "config_kwargs": {"retries": {"max_attempts": 0}},
        }
        far = json.dumps({"conn_type": "aws", "login": "dummy", "password": "dummy", "extra": extra})
        home = tmp_path_factory.mktemp("home")
        with api_server(home, sorted(projects.iterdir()), AIRFLOW_CONN_FAR=far) as server:
            server.home, server.bucket = home, bucket
            yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, airflow):
    """Opens an address as a user. Nothing may be asked of another server, run inline, or break a page's script."""
    contexts, faults = [], []

    def watch(message):
        if "Content Security Policy" in message.text and "/seamline/" in message.location["url"]:
            faults.append(message.text)

    def open_page(role, address, **settings):
        context = browser.new_context(**settings)
        contexts.append(context)
        context.set_default_timeout(PATIENCE * 1000)
        if role:
            token = airflow.session(role).cookies["_token"]
            context.add_cookies([{"name": "_token", "value": token, "url": f"{airflow.url}/"}])
        page = context.new_page()
        page.on("console", watch)
        page.on("dialog", lambda dialog: (faults.append("a dialog"), dialog.dismiss()))
        page.on("pageerror", lambda error: "pages.js" in error.stack and faults.append(error.message))
        page.on("request", lambda sent: sent.url.startswith((airflow.url, "data:", "blob:")) or faults.append(sent.url))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def url(airflow, project, path=""):
    return f"{airflow.url}/seamline/dags/seamline_{project}{path}"


def post(airflow, role, address, headers=None, **form):
    session = airflow.session(role)
    del session.headers["Authorization"]
    headers = {"Sec-Fetch-Site": "same-origin"} if headers is None else headers
    return session.post(address, form, headers=headers, allow_redirects=False)


def cells(page, table, row):
    page.wait_for_load_state()
    return [cell.strip() for cell in page.locator(f"{table} tr", has_text=row).locator("th, td").all_inner_texts()]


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


def test_today_says_what_is_wrong_and_leads_to_each_page(airflow, visit):
    page = visit("user", url(airflow, "shop"))
    expect(page.locator("h1")).to_have_text("1 problem is holding up 1 export")
    expect(page.locator(".problem h2")).to_have_text("stock is held")
    assert cells(page, "#feeds", "stock")[1::7] == ["held", "1 day old"]

    page.get_by_title("2025-01-01").click()
    expect(page.locator("h1")).to_have_text("All done")
    assert cells(page, "#feeds", "customers")[4:9] == ["35", "9", "26", "9", "fresh"]
    assert cells(page, "#exports", "by_town")[1:5:3] == ["delivered", "9"]

    page.get_by_role("link", name="site", exact=True).click()
    expect(page.locator(".figure", has_text="Estimated cost")).to_contain_text("0.50 USD")
    expect(page.locator("#history .badge")).to_have_text(["pulled", "pulled"])


def test_rejected_rows_are_shown_as_text_with_their_reasons(airflow, visit):
    page = visit("user", url(airflow, "shop", "/feeds/customers"))
    expect(page.locator("#rejects h2")).to_contain_text("26 of 35 in 2025-01-01/customers.csv")
    expect(page.locator("#rejects .bad bdi")).to_have_text([MARKUP] * page.locator("#rejects .bad").count())
    first = page.locator("#rejects .cells").all_inner_texts()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#rejects .pager")).to_contain_text("21–26 of 26")
    page.wait_for_load_state()
    rows = {*first, *page.locator("#rejects .cells").all_inner_texts()}
    assert len(rows) == 26
    assert any("short,Ragged Ottoline" in row for row in rows)
    assert page.locator("main img").count() == 0


def test_a_refused_files_first_bad_rows_are_shown_but_not_to_a_viewer(airflow, visit, projects):
    drop(projects / "refused", "2025-01-01/stock.csv", "item", "nails", *["Ottoline,ragged"] * 101)
    [failure] = run(projects / "refused", "2025-01-01")
    assert "max_bad_rows" in failure
    page = visit("user", url(airflow, "refused", "/feeds/stock"))
    expect(page.locator("#rejects h2")).to_contain_text("101 of 102 in 2025-01-01/stock.csv, so none of it loaded")
    expect(page.locator("#rejects .cells")).to_contain_text(["Ottoline,ragged"] * 20)
    seen = airflow.session("viewer").get(url(airflow, "refused", "/feeds/stock")).text
    assert ("The first 100 are kept" in seen, VALUES.search(seen)) == (True, None)


def test_a_manifest_is_shown_after_its_recipient_has_removed_it(airflow, visit, projects):
    [part] = (projects / "shop/out").rglob("*.csv")
    [manifest] = (projects / "shop/out").rglob("*.manifest.json")
    manifest.unlink()
    page = visit("user", url(airflow, "shop", "/exports/by_town"))
    expect(page.locator(".manifest tbody tr")).to_contain_text(hashlib.sha256(part.read_bytes()).hexdigest())


def test_a_person_is_drawn_with_the_evidence_for_each_link(airflow, visit):
    page = visit("user", url(airflow, "shop", "/identity"))
    expect(page.locator(".figure", has_text="Records")).to_contain_text("9")
    page.get_by_label("Find a person").fill("Quillfeather")
    page.keyboard.press("Enter")
    expect(page.locator("#people tbody tr")).to_have_count(2)
    page.get_by_role("button", name="Zelda Quillfeather").click()

    expect(page.locator("h1")).to_contain_text("Zelda Quillfeather")
    expect(page.locator(".person circle")).to_have_count(3)
    page.wait_for_load_state()
    expect(page.locator("#records")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0
    assert page.locator(".person .arc:not(.further)").count() == 2
    expect(page.locator("details[open] tr", has_text="email")).to_contain_text("exact")
    keyed = page.locator("details[id]", has_text="They share the foreign key fk-card")
    page.locator(".person .arc.forced").dispatch_event("click")
    expect(keyed.locator("table")).to_be_visible()

    person = page.locator("h1 small").inner_text().split()[1]
    for term in (" ZELDA@quill.example", "+1 415 555 0134", "customers:c2", "c3", person):
        assert f"Person {person}" in post(airflow, "user", url(airflow, "shop", "/identity"), term=term).text, term
    for term in ("", "none@none.com", "Quill", "(((", "a\\", "\0", MARKUP * 2 + "z"):
        assert "Nobody matches" in post(airflow, "user", url(airflow, "shop", "/identity"), term=term).text, term
    events = airflow.api("GET", "eventLogs?event=seamline_person_search")["event_logs"]
    assert {event["owner"] for event in events} == {"user"}
    traces = page.url + page.title() + json.dumps(events) + (airflow.home / "server.log").read_text()
    assert "/identity" in traces
    assert not VALUES.search(traces)
    assert person not in traces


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


def test_inside_airflow_it_follows_the_theme_and_leads_to_a_task_that_died(airflow, visit, monkeypatch):
    from seamline_airflow import links

    dag = airflow.dag("seamline_crashed")
    path = dag.path_of(dag.trigger(day="2025-01-01"))
    airflow.api("PATCH", f"{path}/taskInstances/office.parse_stock", new_state="failed")
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", airflow.url)
    page = visit("admin", links.today_url(dag.id, "2025-01-01"), color_scheme="dark")
    frame = page.frame_locator("iframe")
    expect(frame.locator(".problem")).to_contain_text("The task stopped without recording why")
    expect(frame.locator("body")).to_have_css("background-color", "rgb(22, 30, 46)")
    page.evaluate("localStorage.setItem('theme', 'light')")
    expect(frame.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")

    frame.get_by_role("link", name="Open the task").click()
    expect(page).to_have_url(re.compile(r"/flow/dags/seamline_crashed/runs/.*/tasks/office.parse_stock"))
    expect(page.locator("iframe")).to_have_count(0)

    page.goto(f"{airflow.url}/dags/seamline_shop")
    page.locator("a[href$='/plugin/seamline-today']").click()
    expect(frame.locator(".problem h2")).to_have_text("stock is held")
    page.locator("a[href$='/plugin/seamline']").click()
    expect(frame.locator("#projects tbody th")).to_have_count(7)


def test_an_empty_lake_is_explained_and_left_unmade(airflow, projects):
    admin = airflow.session("admin")
    for path in ("", "/feeds/stock", "/couriers/office", "/exports/everything", "/identity"):
        answer = admin.get(url(airflow, "empty", path))
        assert (answer.status_code, "There is no lake yet" in answer.text) == (200, True), path
    assert not (projects / "empty/lake").exists()
    assert "Nothing has been stitched yet" in admin.get(url(airflow, "crashed", "/identity")).text
    assert "Nobody can be looked up yet" in post(airflow, "admin", url(airflow, "crashed", "/identity"), term="a").text


def test_a_broken_project_stays_listed_and_says_what_is_wrong(airflow, projects):
    (projects / "broken/seamline.yaml").write_text(SMALL % ("broken", "lake") + "timezon: UTC\n")
    airflow.read_dags()
    admin = airflow.session("admin")
    assert "its Dag cannot be made" in admin.get(f"{airflow.url}/seamline/").text
    answer = admin.get(url(airflow, "broken"))
    assert answer.status_code == 503
    assert "seamline.yaml:8: timezon: this is not a known key" in answer.text


def test_an_unreachable_lake_is_explained(airflow):
    answer = airflow.session("admin").get(url(airflow, "far"))
    assert answer.status_code == 503
    assert re.search("The lake (cannot be read|is not answering)", answer.text)


def test_a_lake_that_hangs_stops_no_other_project(airflow):
    airflow.bucket.listen()
    airflow.bucket.settimeout(PATIENCE)
    with ThreadPoolExecutor(8) as pool:
        hanging = [pool.submit(airflow.session("admin").get, url(airflow, "far")) for _ in range(8)]
        with airflow.bucket.accept()[0]:
            assert airflow.session("admin").get(url(airflow, "shop")).status_code == 200
            airflow.bucket.shutdown(socket.SHUT_RDWR)
    assert {each.result().status_code for each in hanging} == {503}


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("nothing", 404, "no Seamline Dag"),
        ("shop/feeds/customer", 404, "Did you mean"),
        ("shop/feeds/<b>", 404, "&lt;b&gt;"),
        ("shop/days/0001-01-01", 404, "no runs"),
        ("shop/days/yesterday", 400, "valid date"),
        ("shop/feeds/customers?page=-1", 400, "page"),
        ("shop/feeds/customers?page=99&rejects=99&file=1", 200, "Previous"),
    ],
)
def test_a_wrong_address_is_explained(airflow, path, status, words):
    answer = airflow.session("admin").get(url(airflow, path))
    assert (answer.status_code, words in answer.text) == (status, True)


def test_the_plugin_loads_nothing_heavy():
    heavy = ("polars", "pyarrow", "deltalake", "seamline_airflow.pages.app")
    script = f"import sys, seamline_airflow.plugin; print('heavy:', [name for name in {heavy} if name in sys.modules])"
    assert "heavy: []" in subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True).stdout


def test_the_wheel_has_the_templates_and_static_files(tmp_path):
    subprocess.run([REPOSITORY / ".tools/bin/uv", "build", "-q", "--wheel", "-o", tmp_path, REPOSITORY], check=True)
    [wheel] = tmp_path.glob("*.whl")
    folder = REPOSITORY / "plugins"
    files = [file for kind in ("templates", "static") for file in (folder / "seamline_airflow/pages" / kind).iterdir()]
    assert {str(file.relative_to(folder)) for file in files} <= set(ZipFile(wheel).namelist())
