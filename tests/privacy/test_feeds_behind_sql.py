"""Erasure follows a table's columns through its SQL to the feeds behind it."""

import json

import pytest

from tests.support.shop import OTTO, ZELDA, feed

EMAIL = ("--email", "zelda.q@mail.example")
SALES = "tables: {sales: {tags: {buyer: fk-customer, ref: txn-item/order-id}}}"
TXN = feed("txn", "id: string, who: string, till: string, note: string")


def txn(shop, day, *rows):
    shop.drop(day, *rows, feed="txn", header="id,who,till,note")


@pytest.mark.parametrize(
    ("query", "hers", "his"),
    [
        ("WITH t(a, b) AS (SELECT id, who FROM staged) SELECT a AS ref, b AS buyer FROM t", "c1,x", "c2,x"),
        ("SELECT id AS ref, max(concat('c', CAST(who AS INT))) AS buyer FROM staged GROUP BY id", "001,x", "002,x"),
        (
            "SELECT id AS ref, concat('c', who) AS buyer FROM txn WHERE till = 'shop' "
            "UNION ALL SELECT id, concat('w', who) FROM txn WHERE till = 'web'",
            "1,shop",
            "1,web",
        ),
    ],
)
def test_her_sales_leave_the_feed_and_stay_out(shop, query, hers, his):
    shop.configure(feeds=TXN, rest=SALES)
    shop.workspace.write("sql/domain/staged.sql", "SELECT * FROM txn")
    shop.workspace.write("sql/domain/sales.sql", query)
    txn(shop, 1, f"t1,{hers},marzipan", f"t2,{his},nougat")
    shop.run(1, ZELDA, OTTO)
    assert "erasure can reach" not in shop.workspace.seamline("check").err
    report = json.loads(shop.workspace.seamline("person", *EMAIL, "--export").out)
    assert [row["note"] for row in report["tables"]["txn"]] == ["marzipan"]
    shop.forget(*EMAIL)
    assert shop.traces("marzipan") == {}
    # The second is a spelling of her key that the feed has never had.
    txn(shop, 2, f"t3,{hers},marzipan", f"t4,{hers.replace('001', '01')},marzipan", f"t5,{his},fudge")
    shop.run(2)
    assert shop.traces("marzipan") == {}
    assert shop.rows("ref", table="sales") == [("t2",), ("t5",)]


def test_lines_go_with_their_order_and_products_stay(shop):
    lines, products = feed("lines", "id: string, txn: string, sku: string"), feed("products", "id: string")
    shop.configure(feeds=f"\n{' ' * 18}".join([TXN, lines, products]), rest=SALES)
    shop.workspace.write(
        "sql/domain/sales.sql",
        "SELECT l.id AS ref, t.who AS buyer FROM lines l LEFT JOIN txn t ON l.txn = t.id JOIN products p ON p.id = sku",
    )
    txn(shop, 1, "t1,c1,,", "t2,c2,,")
    shop.drop(1, "l1,t1,p1", "l2,t2,p2", feed="lines", header="id,txn,sku")
    shop.drop(1, "p1", "p2", feed="products", header="id")
    shop.run(1, ZELDA, OTTO)
    shop.forget(*EMAIL)
    shop.drop(2, "l3,t1,p2", feed="lines", header="id,txn,sku")
    shop.run(2)
    assert shop.rows("id", table="lines") == shop.rows("ref", table="sales") == [("l2",)]
    assert shop.rows("id", table="products") == [("p1",), ("p2",)]


def test_check_names_the_feeds_that_erasure_cannot_reach(shop):
    columns = {"parcels": "order_no: string", "tickets": "email: string", "stores": "city: string"}
    shop.configure(feeds=f"\n{' ' * 18}".join(feed(name, f"id: string, {own}") for name, own in columns.items()))
    said = shop.workspace.seamline("check").err
    assert "only the rows of `parcels` that have a person's email or phone, or their name and street" in said
    assert "only the rows of `tickets` that have a person's email or phone" in said
    assert "`stores`" not in said
    assert "`customers`" not in said


@pytest.mark.parametrize("buyer", ["t.who", "lower(t.who)"])
def test_lines_go_with_her_rejected_orders_and_with_those_that_come_later(shop, buyer):
    orders = feed("txn", "id: string, who: string, total: integer", key="key: id, max_bad_rows: 100%")
    shop.configure(feeds=f"{orders}\n{' ' * 18}{feed('lines', 'id: string, txn: string')}", rest=SALES)
    query = f"SELECT l.id AS ref, {buyer} AS buyer FROM lines l LEFT JOIN txn t ON l.txn = t.id"
    shop.workspace.write("sql/domain/sales.sql", query)

    def sell(day, *rows):
        shop.drop(day, *rows, feed="txn", header="id,who,total")
        shop.drop(day, *(f"l{day}{row[:2]},{row[:2]}" for row in rows), feed="lines", header="id,txn")

    # Her last rejected row has the number of Otto's order.
    sell(1, "t1,c1,bad", "t2,c1,1,extra", "t3,c2,bad", "t4,c2,1", "t4,c1,bad")
    shop.run(1, ZELDA, OTTO)
    report = json.loads(shop.workspace.seamline("person", *EMAIL, "--export").out)
    assert [row["id"] for row in report["tables"]["lines"]] == ["l1t1", "l1t2"]
    shop.forget(*EMAIL)
    assert shop.receipts[0]["tables"]["lines"]["rows"] == 2
    sell(2, "t5,c1,1", "t6,c1,bad", "t7,c1,1,extra", "t8,c2,1", "t4,c1,1")
    shop.run(2)
    assert shop.rows("id", table="lines") == [("l1t3",), ("l1t4",), ("l2t4",), ("l2t8",)]
    assert shop.receipts[1]["tables"]["lines"]["rows"] == 3
    assert shop.traces("l1t1", "l1t2", "l2t5", "l2t6", "l2t7") == {}
    shop.run(3)
    assert len(shop.receipts) == 2
