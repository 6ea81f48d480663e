"""A feed of requests to be erased, and requests to see what is held."""

import json

import pytest

from tests.support.shop import MINA, OTTO, ZELDA, feed

HEADER = "id,kind,email,phone,person"
SETTINGS = """
    privacy:
      requests: {feed: requests, email: email, phone: phone, person_id: person, only: {kind: delete}}
    destinations: {crm: {url: out}}
    exports: {people: {table: customer_360, destination: crm, path: "{{day}}/people.csv", channel: none}}
"""
KOFI = "c4,Kofi,Adjei,the.adjeis@mail.example,617-555-0133,12 Birch Close,02134,"
ABENA = "c5,Abena,Adjei,the.adjeis@mail.example,617-555-0188,12 Birch Close,02134,"


def requests_feed(**options):
    return feed("requests", ", ".join(f"{name}: string" for name in HEADER.split(",")), **options)


def test_a_run_erases_those_who_asked_before_it_exports(shop):
    shop.configure(feeds=requests_feed(), rest=SETTINGS)
    shop.run(1, ZELDA, OTTO, MINA, KOFI, ABENA, "c6,Ines,Vidal,ines@mail.example,,,,")
    ids = shop.ids
    requests = [
        "r1,delete,Zelda.Q@mail.example,,",
        "r2,DELETE,,2125550177,",
        f"r3,delete,,,{ids['c3']}",
        "r4,delete,stranger@mail.example,,",
        "r5,delete,the.adjeis@mail.example,,",
        "r6,access,ines@mail.example,,",
        "r7,delete,,,",
    ]
    shop.drop(2, *requests, feed="requests", header=HEADER)
    result = shop.run(2, through="export")
    assert "forget: 4 requests carried out, 3 people erased" in result.out
    assert "row 6 of requests_20250102.csv waits: 2 people match" in result.err
    gone = ("Zelda", "Brandvold", "2125550177", "Okonjo", ids["c3"], "stranger@")
    assert shop.traces(*gone) == {}
    assert (shop.workspace.root / "out/2025-01-02/people.csv").read_text().count("\n") == 4

    shop.forget("--request", "r5", "--id", ids["c4"])
    shop.forget("--request", "r7")
    shop.drop(3, *requests, feed="requests", header=HEADER)
    assert "forget: no requests" in shop.run(3, ZELDA, OTTO, MINA, KOFI).out
    assert shop.traces(*gone, "Kofi") == {}
    assert (shop.keys, shop.rows("id", table="requests")) == (["c5", "c6"], [("r6",)])


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        (requests_feed(key="load: append"), "needs a `key`"),
        (requests_feed().replace("email: string", "email: {tag: email}"), "has tags"),
        (requests_feed().replace("phone: string", "phones: string"), "Did you mean `phones`?"),
    ],
)
def test_a_feed_that_cannot_serve_is_refused(shop, feeds, message):
    shop.configure(feeds=feeds, rest=SETTINGS)
    assert message in shop.workspace.seamline("check", code=2).err


def test_an_access_request_shows_all_of_theirs_and_no_housemate(shop):
    orders = feed("orders", "id: string, buyer: {tag: fk-customer}, recipient: {tag: fk-customer}, note: string")
    shop.configure(feeds=orders, rest=SETTINGS.replace("privacy:", "").replace("requests:", "#"))
    shop.workspace.write(
        "sql/database/homes.sql",
        "SELECT person_id, collect_list(concat(given_name, ' ', phone)) OVER (PARTITION BY address) AS members "
        "FROM customer_360",
    )
    rows = ("o1,c4,c2,for otto@mail.example", "o2,c5,c4,a surprise")
    shop.drop(1, *rows, feed="orders", header="id,buyer,recipient,note")
    shop.run(1, KOFI.replace("12 Birch Close", "3 Old Street"), ABENA, OTTO, "c4,Kofi,ragged")
    shop.run(2, KOFI, through="export")

    shared = shop.workspace.seamline("person", "--email", "the.adjeis@mail.example", "--export", code=1)
    assert (shared.out, "2 people match" in shared.err) == ("", True)
    text = shop.workspace.seamline("person", "--phone", "6175550133", "--export").out
    report = json.loads(text)
    assert report["person_id"] == shop.ids["c4"]
    assert [row["street"] for row in report["tables"]["customers"]] == ["12 Birch Close"]
    assert [row["street"] for row in report["earlier_versions"]["customers"]] == ["3 Old Street"]
    assert [row["text"] for row in report["rejected_rows"]["customers"]] == ["c4,Kofi,ragged"]
    assert [row["id"] for row in report["tables"]["orders"]] == ["o1"]
    assert "Kofi 617-555-0133" in report["tables"]["homes"][0]["members"]
    assert report["sent_to"] == [{"destination": "crm", "export": "people", "days": "2025-01-02"}]
    assert not [each for each in ("Abena", "555-0188", "otto", '"c2"', "surprise", shop.ids["c5"]) if each in text]


def test_an_access_report_has_no_statement_from_a_housemates_rejected_row(shop):
    hers, his = ABENA + "true", KOFI + "true,1992-06-13"
    shop.run(1, hers, KOFI, his, ABENA + "true,1990-02-03")
    text = shop.workspace.seamline("person", "--phone", "6175550188", "--export").out
    statements = json.loads(text)["tables"]["consent_statements"]
    assert sorted((each["row"], each["phone"]) for each in statements) == [(2, "617-555-0188"), (5, "617-555-0188")]
    assert "1992" not in text


def test_an_access_report_names_her_own_file_and_not_anothers(shop):
    shop.configure(feeds="notes: {courier: office, files: 'to_*.csv', key: id, columns: {id: string, email: string}}")
    for key, name in enumerate(("zelda.q@mail.example", "otto@mail.example")):
        shop.workspace.write(f"drops/to_{name}.csv", f"id,email\nn{key},zelda.q@mail.example\n")
    shop.run(1, ZELDA, OTTO)
    report = json.loads(shop.workspace.seamline("person", "--email", "zelda.q@mail.example", "--export").out)
    assert {row["_file"] for row in report["tables"]["notes"]} == {"to_zelda.q@mail.example.csv", "[withheld]"}


@pytest.mark.parametrize(("key", "name"), [("id", "r5"), ("email", "requests_20250101.csv:2")])
def test_the_warning_of_an_unsettled_request_gives_the_command_that_settles_it(shop, key, name):
    shop.configure(feeds=requests_feed(key=f"key: {key}"), rest=SETTINGS)
    shop.drop(1, "r5,delete,the.adjeis@mail.example,,", feed="requests", header=HEADER)
    assert f"`seamline forget --request {name} --id ID`" in shop.run(1, KOFI, ABENA, through="export").err
    assert "Done, but 1 request for erasure waits" in shop.workspace.seamline("status").out
    assert "`customers:c4`" in shop.forget("--request", name, "--id", "c4", code=1).err
    shop.forget("--request", name, "--id", "customers:c4")
    assert shop.keys == ["c5"]
    assert "wait" not in shop.workspace.seamline("status").out.partition("steps done")[0]
