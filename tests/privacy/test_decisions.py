"""What may be a second person's is neither erased nor shown until somebody decides."""

import json
import re

import polars as pl
import pytest

from seamline.privacy import index
from tests.support.shop import MINA, OTTO, ZELDA, feed

EMAIL = ("--email", "zelda.q@mail.example")
GUESTS = feed("guests", "id: string, guest_name: string, email: string")


def guests(shop, day, *rows):
    shop.drop(day, *rows, feed="guests", header="id,guest_name,email")


def question_about(shop, text):
    shown = shop.workspace.seamline("decide").out
    (found,) = (each for each in shown.split("\nQuestion ")[1:] if text in each)
    return found[:8]


def decide(shop, *options, code=0):
    return shop.workspace.seamline("decide", *options, "--yes", code=code)


def test_guests_who_share_an_email_wait_for_a_decision(shop):
    shop.configure(feeds=GUESTS)
    guests(shop, 1, "g1,Ann Lee,home@lee.example", "g2,Tom Lee,home@lee.example", "g3,ANN LEE,Home@lee.example")
    shop.run(1, OTTO)
    assert "stays open for 2 decisions" in shop.forget("--email", "home@lee.example", code=1).err
    assert "open already" in shop.forget("--email", "home@lee.example", code=1).err
    assert len(shop.rows("id", table="guests")) == 3
    assert "stays open for 2 decisions" in shop.run(2, through="export").err
    assert "Done, but 1 request for erasure waits" in shop.workspace.seamline("status").out
    assert "no open question" in decide(shop, "--theirs", "12345678", code=2).err

    decide(shop, "--theirs", question_about(shop, "Ann Lee"), code=1)
    assert [receipt["finished"] for receipt in shop.receipts] == [None]
    decide(shop, "--not-theirs", "rest")
    (receipt,) = shop.receipts
    assert (bool(receipt["finished"]), receipt["tables"]["guests"]["rows"]) == (True, 2)
    guests(shop, 3, "g4,Ann Lee,home@lee.example", "g5,Tom Lee,home@lee.example")
    assert "stays open" not in shop.run(3).err
    shop.forget("--email", "home@lee.example", code=1)
    assert shop.rows("id", "email", table="guests") == [("g2", "home@lee.example"), ("g5", "home@lee.example")]
    assert shop.traces("Ann Lee") == {}


def test_the_rest_is_done_while_a_differently_named_row_waits(shop):
    shop.configure(feeds=GUESTS)
    guests(shop, 1, "g1,Z. Quarrington,zelda.q@mail.example", "g2,Barnaby Q,zelda.q@mail.example")
    shop.run(1, ZELDA, OTTO)
    access = shop.workspace.seamline("person", *EMAIL, "--export", code=1)
    report = json.loads(access.out)
    assert ([row["id"] for row in report["tables"]["guests"]], report["undecided"]) == (["g1"], 1)
    assert "Barnaby" not in access.out + access.err
    (question,) = re.findall(r"(\w{8}): in `guests`", access.err)
    assert "Barnaby" in shop.workspace.seamline("person", *EMAIL, "--export", "--theirs", question).out
    assert "Barnaby" not in shop.workspace.seamline("person", *EMAIL, "--export", "--not-theirs", question).out

    shop.forget(*EMAIL, code=1)
    assert (shop.keys, shop.rows("id", table="guests"), shop.traces("Juniper")) == (["c2"], [("g2",)], {})
    decide(shop, "--theirs", question)
    assert shop.traces("zelda", "Barnaby") == {}


def test_a_later_guest_under_another_name_loads_without_her_email(shop):
    shop.configure(feeds=GUESTS)
    shop.run(1, ZELDA)
    shop.forget(*EMAIL)
    guests(shop, 2, "g1,QUARRINGTON Zelda,zelda.q@mail.example", "g2,Barnaby Q,zelda.q@mail.example")
    shop.run(2)
    assert shop.rows("id", "email", table="guests") == [("g2", None)]


@pytest.fixture
def weakly_joined(shop, monkeypatch):
    """Two records of hers that agree in everything, and a third that only a name and a street join to them."""
    monkeypatch.setattr(index, "WEAK_LINK", 1 - 1e-12)  # So that the test does not depend on the model's weights.
    shop.configure(rest="stitch: {same_person: [[customers:c1, customers:c4]]}")
    third = "c5,Zelda,Quarrington,zq@work.example,,7 Juniper Walk,94110,false"
    shop.run(1, ZELDA, ZELDA.replace("c1", "c4"), third, OTTO, MINA)
    links = pl.DataFrame(shop.rows("record_key", "confidence", table="identities"), ["key", "link"], orient="row")
    assert shop.ids["c5"] == shop.ids["c1"]
    assert links.filter(pl.col("link") < 1)["key"].to_list() == ["c5"]
    return shop


@pytest.mark.parametrize(("answer", "left"), [("--theirs", []), ("--not-theirs", ["c5"])])
def test_a_record_on_a_weak_link_waits(weakly_joined, answer, left):
    shop, her_id = weakly_joined, weakly_joined.ids["c1"]
    assert "zq@work" not in shop.workspace.seamline("person", *EMAIL, "--export", code=1).out
    shop.forget(*EMAIL, code=1)
    assert (shop.keys, shop.traces("zelda.q@", "555-0142")) == (["c2", "c3", "c5"], {})
    shop.forget("--id", her_id, code=1)
    decide(shop, answer, question_about(shop, "zq@work"))
    assert shop.keys == ["c2", "c3", *left]
    assert bool(shop.traces("Quarrington")) == bool(left)


def test_if_the_weak_record_asks_it_is_the_others_that_wait(weakly_joined):
    assert "2 decisions" in weakly_joined.forget("--email", "zq@work.example", code=1).err
    assert weakly_joined.keys == ["c1", "c2", "c3", "c4"]


@pytest.mark.parametrize(("settings", "change"), [("channel: email", "removed"), ("channel: none", "changed")])
def test_an_id_that_a_weak_link_keeps_is_sent_without_her_details(shop, monkeypatch, settings, change):
    monkeypatch.setattr(index, "WEAK_LINK", 1 - 1e-12)
    export = "table: customer_360, destination: crm, send: changes, path: '{{day}}.csv', key: person_id"
    shop.configure(
        rest="stitch: {same_person: [[customers:c1, customers:c4]]}\ndestinations: {crm: {url: out}}\n"
        f"exports: {{news: {{{export}, columns: [person_id, email, phone], {settings}}}}}"
    )
    third = "c5,Zelda,Quarrington,,,7 Juniper Walk,94110,"
    shop.run(1, ZELDA, ZELDA.replace("c1", "c4"), third, OTTO, through="export")
    her_id = shop.ids["c1"]
    shop.forget(*EMAIL, code=1)
    shop.run(2, f"{third}true", through="export")
    sent = (shop.workspace.root / "out/2025-01-02.csv").read_text()
    assert (f"{her_id},,,{change}" in sent.splitlines(), "zelda" in sent) == (True, False)


@pytest.mark.parametrize(
    ("columns", "gift"), [("ship_name,note", ["g2"]), ("note,ship_to", ["g2"]), ("ship_name,buyer_name", [])]
)
def test_the_name_that_an_order_is_sent_to_counts_where_there_is_no_other(shop, columns, gift):
    shop.configure(feeds=feed("guests", f"id: string, email: string, {columns.replace(',', ': string, ')}: string"))
    first = "{},Zelda Quarrington" if columns.startswith("ship") else "x,{}"
    names = {"g1": "Zelda Quarrington", "g2": "Barnaby Q"}
    rows = (f"{key},zelda.q@mail.example,{first.format(name)}" for key, name in names.items())
    shop.drop(1, *rows, feed="guests", header=f"id,email,{columns}")
    shop.run(1, ZELDA, OTTO)
    assert shop.forget(*EMAIL, code=len(gift)).out.count("another name than theirs") == len(gift)
    assert [key for (key,) in shop.rows("id", table="guests")] == gift
