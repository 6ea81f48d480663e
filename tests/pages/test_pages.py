"""What each page shows."""

import hashlib
import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.pages import MARKUP, VALUES, cells, drop, post, run, url

pytestmark = pytest.mark.server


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
    blocklisted = page.locator("section", has_text="Blocklisted values")
    expect(blocklisted.locator("tr", has_text="none@none.com")).to_contain_text("email")
    expect(page.locator("section", has_text="Oversize blocks")).to_contain_text("None.")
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
    events = airflow.api("GET", "eventLogs?event=seamline_person_search&dag_id=seamline_shop")["event_logs"]
    assert {event["owner"] for event in events} == {"user"}
    traces = page.url + page.title() + json.dumps(events) + (airflow.home / "server.log").read_text()
    assert "/identity" in traces
    assert not VALUES.search(traces)
    assert person not in traces


def test_inside_airflow_it_follows_the_theme_and_leads_to_a_task_that_died(airflow, visit, monkeypatch):
    from seamline_airflow import names

    dag = airflow.dag("seamline_crashed")
    path = dag.path_of(dag.trigger(day="2025-01-01"))
    airflow.api("PATCH", f"{path}/taskInstances/office.parse_stock", new_state="failed")
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", airflow.url)
    page = visit("admin", names.today_url(dag.id, "2025-01-01"), color_scheme="dark")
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
    expect(frame.locator("#projects tbody th")).to_have_count(8)
