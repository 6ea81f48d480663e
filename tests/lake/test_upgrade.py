"""A lake that 0.1.0 wrote goes on under today's code."""

import hashlib
import json
import tarfile
from pathlib import Path

import pytest

from tests.lake.make_fixture import tables_in
from tests.lake.make_release_lake import drop
from tests.support.traces import traces

HERE = Path(__file__).parent
DAY = "2025-01-04"
FROZEN = {
    "formats/1.tar.gz": "70275995b0d2b559661c9bcee8eca2cd51d4da9a6f2cdd04171f158646fad618",
    "releases/0.1.0.tar.gz": "d615ee771cf9a354db0a54b4216996c74df89276cbfb9d1ae4891ce719dfb018",
}


@pytest.fixture
def shop(workspace):
    with tarfile.open(HERE / "releases/0.1.0.tar.gz") as archive:
        archive.extractall(workspace.root, filter="data")
    return workspace


def go_on(shop, **feeds):
    for feed, lines in ({"customers": []} | feeds).items():
        drop(shop.root, feed, DAY, *lines)
    shop.seamline("accept", "stores")
    shop.run(DAY)


def sent(shop, export):
    """Each change's value and kind, without its person's id."""
    lines = (shop.root / f"out/{DAY}/{export}.csv").read_text().split()[1:]
    return sorted(tuple(line.split(",")[1:]) for line in lines)


@pytest.mark.parametrize("name", FROZEN)
def test_a_released_archive_is_never_written_again(name):
    assert hashlib.sha256((HERE / name).read_bytes()).hexdigest() == FROZEN[name]


def test_a_night_with_nothing_new_keeps_every_row_and_id(shop):
    expected = json.loads((shop.root / "expected.json").read_text())
    assert tables_in(shop.root) == expected
    ids = shop.rows("identities", "source_table", "record_key", "person_id")
    profiles = shop.rows("customer_360", "person_id", "email", "phone", "order_count")
    go_on(shop)
    assert shop.rows("identities", "source_table", "record_key", "person_id") == ids
    assert shop.rows("customer_360", "person_id", "email", "phone", "order_count") == profiles
    for feed in ("customers", "app", "orders"):
        assert tables_in(shop.root)[feed] == expected[feed]


def test_only_a_write_marks_it_as_too_new_for_its_release(shop):
    def described():
        return json.loads((shop.root / "lake/lake.json").read_text())

    before = described()
    shop.seamline("person", "--email", "ben@mail.example")
    assert described() == before
    go_on(shop)
    assert described() == before | {"format": 2}


def test_the_hold_stands_until_it_is_accepted(shop):
    assert "stores" in shop.run(DAY, code=1).err
    assert shop.rows("stores", "id") == [("north",), ("south",)]
    go_on(shop)
    assert shop.rows("stores") == []


@pytest.mark.parametrize("asked", [("--email", "annwhitlock@gmail.com"), ("--phone", "+1 206 555 7101")])
def test_a_person_is_shown_without_a_run_or_a_refit(shop, asked):
    versions = shop.versions()
    assert "Whitlock" in shop.seamline("person", *asked).out
    assert shop.versions() == versions


def test_a_pair_is_explained_once_the_model_is_todays(shop):
    assert "seamline refit" in shop.seamline("explain", "customers:C-1", "app:ann", code=1).err
    shop.seamline("refit")
    assert "one person" in shop.seamline("explain", "customers:C-1", "app:ann").out


def test_the_erased_stay_out_under_old_keys_and_new(shop):
    go_on(
        shop,
        customers=[
            "C-3,Somebody Else,,,US,0,01/04/2025,false,false",
            "N-1,Frau Zoë Keller,Zoe@mail.example,,US,0,01/04/2025,false,false",
            "N-2,Dee Marsh,,+44 (0)20 7946 0958,GB,0,01/04/2025,false,false",
            "N-3,Eli Novak,,+1 212 555 7177,US,0,01/04/2025,false,false",
            "N-4,Hal Brandt,,0171 2345678,DE,0,01/04/2025,false,false",
            "N-5,Joy Amato,,6465557188,US,0,01/04/2025,false,false",
            "N-6,Kit Doyle,kit@mail.example,303-555-7199,US,0,01/04/2025,false,false",
        ],
        orders=["e,c-5,9,", "f,C-1,2,a gift for zoe@mail.example"],
    )
    assert shop.rows("customers", "id") == [("C-1",), ("C-10",), ("C-2",), ("C-6",), ("C-7",), ("N-6",)]
    assert shop.rows("orders", "id", "note") == [("a", None), ("b", None), ("f", "a gift for [erased]")]


def test_changes_go_on_from_what_was_last_sent(shop):
    go_on(shop, customers=["N-6,Kit Doyle,kit@mail.example,303-555-7199,US,0,01/04/2025,false,false"])
    assert sent(shop, "mail") == [("", "removed"), ("kit@mail.example", "added")]
    assert sent(shop, "ads") == [(hashlib.sha256(b"+13035557199").hexdigest(), "added")]


def test_its_opt_outs_stand(shop):
    """Gus's is in a rejected row. Otto shares a phone with Ida, who opted out and was erased."""
    go_on(shop)
    rows = shop.rows("customer_360", "email", "email_opted_out", "sms_opted_out")
    assert [row for row in rows if any(row[1:])] == [
        ("gus@mail.example", True, False),
        ("otto@mail.example", False, True),
    ]


def test_an_older_row_does_not_lift_its_rejected_opt_out(shop):
    go_on(shop, customers=["C-7,Gus Reyes,gus@mail.example,617-555-7155,US,7,07/20/2024,false,false"])
    assert ("gus@mail.example", True) in shop.rows("customer_360", "email", "email_opted_out")


def test_old_and_new_erasures_hold_together(shop):
    assert "erased already" in shop.seamline("forget", "--phone", "+44 20 7946 0958", "--yes").out
    shop.seamline("forget", "--email", "gus@mail.example", "--yes")
    assert traces(shop.root / "lake", ["Reyes"]) == {}
    go_on(
        shop,
        customers=[
            "N-1,Gus Reyes,,+1 617 555 7155,US,0,01/04/2025,false,false",
            "N-2,Dee Marsh,,020 7946 0958,GB,0,01/04/2025,false,false",
            "N-3,Herr Hal Brandt,,+49 171 2345678,,0,01/04/2025,false,false",
        ],
    )
    assert shop.rows("customers", "id") == [("C-1",), ("C-10",), ("C-2",), ("C-6",)]
