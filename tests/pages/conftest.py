"""A real API server under a base URL, and headless Chromium. A test that changes a project has its own."""

import json
import socket
from datetime import date

import pytest
from playwright.sync_api import expect

from seamline_example.sample.reviews_api import make_reviews, serve_reviews
from tests.support.api_server import api_server, chromium
from tests.support.loopback import PATIENCE
from tests.support.pages import CUSTOMERS, SHOP, SMALL, drop, hold_stock, run

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="session")
def projects(tmp_path_factory):
    root = tmp_path_factory.mktemp("projects")
    lakes = dict.fromkeys(("shop", "held", "refused", "crashed", "asked", "empty", "broken"), "lake") | {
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


@pytest.fixture(scope="session")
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
