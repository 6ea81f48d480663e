"""The Requests page shows an open erasure's questions, and takes an editor's answers."""

import pytest
from playwright.sync_api import expect

from seamline.privacy.receipts import open_receipts
from seamline_cli.common import open_project
from tests.support.pages import drop, post, run, url

pytestmark = pytest.mark.server

PROJECT = """
name: asked
couriers: {office: {url: drops}}
feeds:
  guests: {courier: office, files: "{{day}}/guests.csv", key: id, columns: {id: string, name: string, email: string}}
  asks: {courier: office, files: "{{day}}/asks.csv", key: id, columns: {id: string, email: string}}
  members: {courier: office, files: "{{day}}/members.csv", key: id, columns: {id: string, email: {tag: email}}}
privacy: {requests: {feed: asks, email: email}}
"""


def test_an_editor_answers_and_the_next_run_erases(airflow, visit, projects):
    root, address = projects / "asked", url(airflow, "asked", "/requests")
    (root / "seamline.yaml").write_text(PROJECT)
    guests = "g1,Zelda Quill,home@quill.example", "g2,Barnaby Quill,home@quill.example"
    drop(root, "2025-01-01/guests.csv", "id,name,email", *guests)
    drop(root, "2025-01-01/asks.csv", "id,email", "r1,home@quill.example")
    drop(root, "2025-01-01/members.csv", "id,email", "m1,otto@mail.example")
    assert run(root, "2025-01-01") == []
    store = open_project(root).lake.store
    (receipt,) = open_receipts(store)

    seen = airflow.session("viewer").get(address).text
    assert (receipt.questions[0].id in seen, "quill" in seen.lower()) == (True, False)
    form = {"receipt": receipt.id, "question": receipt.questions[0].id, "answer": "theirs"}
    assert post(airflow, "viewer", address, **form).status_code == 403
    assert post(airflow, "user", address, **form | {"question": "another"}).status_code == 409

    page = visit("user", address)
    for name, button in {"Zelda": "Theirs: erase for good", "Barnaby": "Not theirs: keep"}.items():
        question = page.locator(f"section.problem:has(+ section:has-text('{name}'))")
        question.get_by_role("button", name=button).click()
        expect(question).to_contain_text("The next run carries that out")
    assert run(root, "2025-01-01") == []
    assert open_project(root).lake.table("guests").scan().collect()["name"].to_list() == ["Barnaby Quill"]
    page.reload()
    expect(page.locator("main")).to_contain_text("No request waits for a decision")
