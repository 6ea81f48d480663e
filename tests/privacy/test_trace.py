import json

import pytest

from tests.support.shop import MINA, OTTO, ZELDA, feed

ORDERS = feed("orders", "id: string, customer: {tag: fk-customer}, total: {type: integer, tag: txn-item/item-revenue}")
EXPORTS = """
    destinations: {crm: {url: out}}
    exports:
      mailable: {table: customer_360, destination: crm, path: "{{day}}/people.csv", channel: email, fresh: []}
      sales: {table: orders, destination: crm, path: "{{day}}/orders.csv"}
      totals: {table: totals, destination: crm, path: "{{day}}/totals.csv"}
"""


@pytest.fixture
def trace(shop):
    shop.configure(feeds=ORDERS, rest=EXPORTS)
    shop.workspace.write("sql/database/totals.sql", "SELECT sum(total) AS total FROM orders")
    shop.drop(1, "o1,c1,5", "o2,c2,7", header="id,customer,total", feed="orders")
    shop.run(1, ZELDA, OTTO, through="export")
    shop.drop(2, "o1,c1,6", "o3,c1,many", header="id,customer,total", feed="orders")
    shop.configure(feeds=ORDERS.replace("required", "max_bad_rows: 50%, required"), rest=EXPORTS)
    shop.run(2, ZELDA.replace("7 Juniper", "8 Juniper"), MINA, through="export")
    shop.run(3, ZELDA.replace("false", "true"), through="export")

    def trace(*arguments):
        report = json.loads(shop.workspace.seamline("trace", *arguments, "--json").out)
        files = [(each["table"], each["file"][-6:], each["state"]) for each in report["files"]]
        days = {each["export"]: [[day[-2:] for day in span] for span in each["days"]] for each in report["exports"]}
        return files, days, report

    return trace


def test_a_person_is_followed_to_their_files_and_to_the_exports_that_held_them(shop, trace):
    versions = shop.workspace.versions()
    shop.workspace.seamline("undo", "customers_20250102.csv")
    files, days, report = trace("--email", "Zelda.Q@mail.example")
    assert files == [
        ("customers", "01.csv", "superseded"),
        ("customers", "02.csv", "undone"),
        ("customers", "03.csv", "in the table"),
        ("orders", "02.csv", "rejected"),
        ("orders", "01.csv", "superseded"),
        ("orders", "02.csv", "in the table"),
    ]
    assert days == {"mailable": [["01", "02"]], "sales": [["01", "03"]], "totals": [["01", "03"]]}
    assert [each["is_certain"] for each in report["exports"]] == [True, True, False]
    assert (report["people"], report["tables"]["customer_360"]) == ([shop.ids["c1"]], 1)
    assert shop.workspace.versions()["identities"] == versions["identities"]

    assert trace(shop.ids["c3"])[1] == {"mailable": [["02", "03"]], "totals": [["01", "03"]]}
    assert "2025-01-02 to 2025-01-03" in shop.workspace.seamline("trace", shop.ids["c3"]).out


def test_a_row_is_followed_too(shop, trace):
    files, days, report = trace("orders:o2")
    assert (files, report["people"]) == ([("orders", "01.csv", "in the table")], [shop.ids["c2"]])
    assert days == {export: [["01", "03"]] for export in ("mailable", "sales", "totals")}
    assert trace("customers:c3")[1] == {"mailable": [["02", "03"]]}
    assert "has had that key" in shop.workspace.seamline("trace", "orders:o9", code=1).err
    assert "nobody matches" in shop.workspace.seamline("trace", "--email", "hal@mail.example", code=1).err

    shop.workspace.seamline("maintain")
    assert trace(shop.ids["c3"])[1]["mailable"] == [["02", "03"]]


def test_exports_under_an_id_that_someone_has_left_count_until_they_left_it(shop):
    shop.configure(rest=EXPORTS.partition("      sales:")[0])
    shop.run(1, ZELDA, ZELDA.replace("c1", "c2"), ZELDA.replace("c1", "c3"), through="export")
    shop.run(2, MINA, through="export")
    assert shop.ids["c3"] != shop.ids["c1"]
    assert "2025-01-01 to 2025-01-02" in shop.workspace.seamline("trace", "customers:c3").out


def test_an_export_that_was_never_approved_held_nobody(shop):
    shop.configure(rest=EXPORTS.partition("      sales:")[0].replace("fresh: []", "fresh: [], approval: true"))
    shop.run(1, ZELDA, through="export", code=1)
    assert "No export has held it" in shop.workspace.seamline("trace", "customers:c1").out


def test_the_record_of_recipients_keeps_no_id_of_a_source(shop):
    exports = EXPORTS.partition("      mailable:")[0] + "      ids: {table: ids, destination: crm, path: ids.csv}"
    shop.configure(rest=exports)
    shop.workspace.write("sql/database/ids.sql", "SELECT id AS person_id FROM customers")
    shop.run(1, ZELDA.replace("c1", "card-880417"), OTTO, through="export")
    shop.forget("--email", "zelda.q@mail.example")
    assert not shop.traces("card-880417")
