"""Pages of projects and lakes that cannot be read, and addresses that lead nowhere."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.loopback import PATIENCE
from tests.support.pages import SMALL, post, url

pytestmark = pytest.mark.server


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
