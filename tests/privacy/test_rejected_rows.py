"""A rejected row is a person's if Stitch would have made it theirs."""

import json

import pytest

from tests.support.shop import MINA, OTTO, ZELDA, feed

EMAIL = ("--email", "zelda.q@mail.example")
AT_WORK = "c7,ZELDA,QUARRINGTON,zq@work.example,(415) 555 0142,7 JUNIPER WALK,94110,perhaps"
HUSBAND = "c8,Barnaby,Quarrington,bq@mail.example,,7 Juniper Walk,94110,perhaps"


@pytest.mark.parametrize("email", ["zelda.q@mail.example", "zq@work.example"])
def test_a_row_that_stitch_would_give_her_goes_with_its_orders_and_a_housemates_stays(shop, email):
    shop.configure(feeds=feed("orders", "id: string, customer: {tag: fk-customer}"))
    shop.drop(1, "o1,c7", "o2,c8", feed="orders", header="id,customer")
    shop.run(1, ZELDA, OTTO, MINA, AT_WORK, HUSBAND)
    report = shop.workspace.seamline("person", "--email", email, "--export").out
    assert (len(json.loads(report)["rejected_rows"]["customers"]), "Barnaby" in report) == (1, False)
    shop.forget("--email", email)
    assert shop.traces("Zelda", "zq@work") == {}
    assert shop.traces("Barnaby")
    shop.run(2, AT_WORK.replace("perhaps", "false"))
    assert (shop.keys, shop.rows("id", table="orders")) == (["c2", "c3"], [("o2",)])


def test_a_row_with_only_her_name_and_address_goes(shop):
    shop.run(1, ZELDA, OTTO, MINA, "c7,ZELDA,QUARRINGTON,,,7 JUNIPER WALK,94110,perhaps")
    shop.forget(*EMAIL)
    assert shop.traces("Zelda", "Juniper") == {}


def test_with_another_email_too_it_may_be_her_daughters_and_waits(shop):
    shop.run(1, ZELDA, OTTO, MINA, AT_WORK.replace("(415) 555 0142", ""))
    assert "zq@work.example" in shop.forget(*EMAIL, code=1).out
    assert shop.keys == ["c2", "c3"]
    assert "rejects" in {path.partition("/")[0] for path in shop.traces("zq@work")}
    shop.workspace.seamline("decide", "--theirs", "rest", "--yes")
    assert shop.traces("Zelda", "zq@work") == {}


def test_a_row_that_fits_another_person_better_is_not_passed_over(shop):
    other = "c6,Zelda,Quarrington,zq@work.example,,,,false"
    shop.configure(rest="stitch: {different_people: [[customers:c1, customers:c6]]}")
    shop.run(1, ZELDA, OTTO, other, AT_WORK)
    shop.forget("--email", "zelda.q@mail.example")
    assert (shop.keys, shop.traces("Juniper", "555 0142")) == (["c2", "c6"], {})


def test_a_row_with_her_name_alone_stays_and_is_on_the_receipt(shop):
    shop.run(1, ZELDA, OTTO, "c7,Zelda,Quarrington,,,,,perhaps")
    assert "rejects/customers, column first+last: their name (1)" in shop.forget(*EMAIL).out


@pytest.mark.parametrize(
    "row",
    ["c1,Zelda,Quarrington,zq@work.example,,,,perhaps", "c1,Zelda,Quarrington,PhD,zq@work.example,,,,false"],
)
def test_an_email_that_is_only_in_a_rejected_version_of_her_record_finds_her(shop, row):
    shop.run(1, ZELDA, OTTO, row)
    shop.forget("--email", "zq@work.example")
    assert (shop.keys, shop.traces("Zelda")) == (["c2"], {})


def test_a_rejected_row_under_another_persons_key_does_not_lead_to_them(shop):
    shop.run(1, OTTO, MINA, "c2,Zelda,Quarrington,zelda.q@mail.example,,,,perhaps")
    shop.forget(*EMAIL)
    assert (shop.keys, shop.traces("Zelda")) == (["c2", "c3"], {})


def test_a_rejected_row_of_a_feed_behind_a_stitched_table_is_matched_too(shop):
    members = feed(
        "members", "id: string, a: string, b: string, c: string, d: string, e: integer", "max_bad_rows: 100%"
    )
    tags = "{name: full-name, street: address, zip: postal}"
    shop.configure(
        feeds=members.replace("max_bad", "key: id, max_bad"), rest=f"tables: {{m: {{key: id, tags: {tags}}}}}"
    )
    query = "SELECT id, concat(a, ' ', b) AS name, c AS street, d AS zip FROM members"
    shop.workspace.write("sql/domain/m.sql", query)
    rows = "1,Zelda,Quarrington,7 Juniper Walk,94110,x", "2,Kofi,Adjei,12 Birch Close,02134,x"
    shop.drop(1, *rows, feed="members", header="id,a,b,c,d,e")
    shop.run(1, ZELDA, OTTO, MINA)
    shop.forget(*EMAIL)
    assert (shop.traces("Zelda"), bool(shop.traces("Kofi"))) == ({}, True)


def test_a_malformed_opt_out_that_mentions_her_keeps_its_own_key(shop):
    shop.run(1, ZELDA, OTTO, MINA, "c2,,,,,sent by zelda.q@mail.example,,true,extra")
    shop.forget(*EMAIL)
    shop.run(2)
    assert shop.traces("zelda") == {}
    assert shop.rows("given_name", "email_opted_out", table="customer_360") == [("Mina", False), ("Otto", True)]
