"""One person, in every place that a lake can hold a value."""

import gzip
import io
import json
import zipfile
from datetime import date

import polars as pl
import pytest

from seamline.kernels.hashing import hash_texts
from seamline.sources.stream.spool import Spool, new_log
from tests.support.traces import traces

PROJECT = """
    name: shop
    couriers:
      stores: {url: drops/stores, pgp: PGP}
      web: {url: drops/web}
      site: {stream: segment}
    feeds:
      tills:
        courier: stores
        files: "tills_{{day|format:'yyyyMMdd'}}.csv.gz.pgp"
        required: false
        key: [id]
        max_bad_rows: 50%
        columns:
          id: {tag: fk-till}
          first: {tag: given-name}
          last: {tag: surname}
          email: {tag: email}
          phone: {tag: phone}
          born: {type: date, tag: birthdate}
          note: string
      accounts:
        courier: web
        files: "accounts_{{day|format:'yyyyMMdd'}}.zip"
        required: false
        key: [account]
        delete: {op: D}
        columns: {account: {type: integer, tag: fk-user}, op: string, name: {tag: full-name}, email: {tag: email}}
      members:
        courier: web
        files: "members_{{day|format:'yyyyMMdd'}}.parquet"
        required: false
        load: truncate
        key: [number]
        columns: {number: string, forename: string, family: string, mobile: string, dob: string}
      orders:
        courier: web
        files: "orders_{{day|format:'yyyyMMdd'}}.csv"
        required: false
        key: [order]
        columns: {order: {tag: txn-item/order-id}, customer: {tag: fk-till}, ship_to: string}
      tickets:
        courier: web
        files: "tickets_{{day|format:'yyyyMMdd'}}.csv"
        required: false
        load: append
        columns: {sender: string, body: string}
    events:
      inputs: [{courier: site}]
    tables:
      clean_members:
        key: ref
        tags: {given: given-name, surname: surname, phone: phone, born: birthdate}
    destinations:
      crm: {url: out}
    exports:
      people: {table: customer_360, destination: crm, send: changes, path: "{{day}}/people.csv"}
      shouted: {table: shouted, destination: crm, send: changes, path: "{{day}}/shouted.csv"}
      orders: {table: orders, destination: crm, path: "{{day}}/orders.csv"}
"""
TILLS = "id,first,last,email,phone,born,note"
OTTO = "till-2002,Otto,Brandvold,otto@mail.example,212-555-0177,1971-05-06,referred by zelda.q@mail.example"
HUGO = "till-3003,Hugo,Ferreira,hugo@mail.example,650-555-0100,1955-11-30,"
ZELDA = "till-7301,Zelda,Quarrington,zelda.q@mail.example,415-555-0142,1984-03-09,likes marzipan"
HERS = (
    *("Zelda", "Quarrington", "NOTGNIRRAUQ", "zq.old@mail", "415-555-0142", "4155550142", "1984-03-09", "marzipan"),
    *("till-7301", "880417", "990528", "mem5150", "Juniper", "ord-4411", "device-of-hers", "my parcel is late"),
    *("unsplittable", "uncastable", "her-secret-page", "corrected-away"),
)


class Lake:
    def __init__(self, workspace, key):
        self.workspace, self.key, self.root = workspace, key, workspace.root / "lake"

    def tills(self, day, *rows):
        text = "\n".join([TILLS, *rows, ""]).encode()
        self.workspace.write(f"drops/stores/tills_2025010{day}.csv.gz.pgp", self.key.encrypt(gzip.compress(text)))

    def accounts(self, day, *rows):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("accounts.csv", "\n".join(["account,op,name,email", *rows, ""]))
        self.workspace.write(f"drops/web/accounts_2025010{day}.zip", content.getvalue())

    def members(self, day):
        rows = [
            ("mem5150", "Zelda", "Quarrington", "+1 415 555 0142", "1984-03-09"),
            ("mem2", "Otto", "Brandvold", "2125550177", "1971-05-06"),
        ]
        frame = pl.DataFrame(rows, ["number", "forename", "family", "mobile", "dob"], orient="row")
        frame.write_parquet(self.workspace.root / f"drops/web/members_2025010{day}.parquet")

    def csv(self, feed, day, *rows):
        self.workspace.write(f"drops/web/{feed}_2025010{day}.csv", "\n".join([*rows, ""]))

    def post(self, *events):
        lines = "".join(json.dumps({"timestamp": "2025-01-01T10:00:00Z", **event}) + "\n" for event in events)
        Spool(self.workspace.context().lake.store, "site").write(new_log(date(2025, 1, 1)), 0, lines.encode())

    def traces(self, *more):
        hashes = [each.tobytes() for each in hash_texts(pl.Series(["zelda", "quarrington", "4155550142"]))]
        return traces(self.root, [*HERS, *hashes, *more], self.key)

    def ids(self):
        return {
            key: person
            for _, key, person in self.workspace.rows("identities", "source_table", "record_key", "person_id")
        }


def page(number, device, url, **more):
    context = {"page": {"url": f"https://shop.example/{url}", "referrer": "https://www.google.com/"}}
    return {"messageId": f"m{number}", "type": "page", "anonymousId": device, "context": context, **more}


def identify(number, device, user, **traits):
    return {"messageId": f"m{number}", "type": "identify", "anonymousId": device, "userId": user, "traits": traits}


@pytest.fixture
def lake(workspace, pgp_project, pgp_key):
    workspace.configure(PROJECT.replace("PGP", pgp_project))
    workspace.write(
        "sql/domain/clean_members.sql",
        "SELECT concat('m-', number) AS ref, forename AS given, family AS surname, mobile AS phone, dob AS born "
        "FROM members",
    )
    workspace.write("sql/segments/shouted.sql", "SELECT reverse(upper(surname)) AS shout FROM customer_360")
    lake = Lake(workspace, pgp_key)

    older = ZELDA.replace("zelda.q@", "zq.old@")
    lake.tills(1, older.replace("likes marzipan", "corrected-away"), OTTO, HUGO)
    lake.accounts(1, "880417,U,Zelda Quarrington,Zelda.Q+shop@mail.example", "2,U,Otto Brandvold,otto@mail.example")
    lake.members(1)
    lake.csv("orders", 1, "order,customer,ship_to", "ord-4411,,7 Juniper Walk", "ord-2,till-2002,90 Larch Road")
    lake.csv("tickets", 1, "sender,body", "zq.old@mail.example,my parcel is late", "otto@mail.example,hello")
    lake.post(
        page(1, "device-of-hers", "her-secret-page"),
        identify(2, "device-of-hers", "880417", email="zelda.q@mail.example", firstName="Zelda"),
        page(3, "family-tablet", "sale"),
        page(4, "family-tablet", "her-secret-page", userId="880417"),
        identify(5, "family-tablet", "2", email="otto@mail.example", firstName="Otto"),
        page(6, "family-tablet", "share?to=zelda.q%40mail.example", userId="2"),
    )
    workspace.run("2025-01-01", through="load")
    lake.tills(1, older, OTTO, HUGO)
    workspace.run("2025-01-01")

    lake.tills(
        2, ZELDA, "till-7301,Zelda,unsplittable", "till-7301,,uncastable,,,yesterday,", HUGO, OTTO, "till-2002,Otto"
    )
    lake.accounts(2, "990528,U,Z. Quarrington,zelda.q@mail.example", "990528,D,,")
    lake.members(2)
    lake.csv("orders", 2, "order,customer,ship_to", "ord-4411,TILL-7301,7 Juniper Walk")
    workspace.run("2025-01-02")

    # What a killed run, another tool and a day that has yet to load leave behind.
    workspace.write("lake/landed/tills/.0123456789abcdef.partial", ZELDA)
    workspace.delta("tills").optimize.z_order(["id"])
    lake.post(page(7, "device-of-hers", "her-secret-page"), page(8, "family-tablet", "basket"))
    return lake


def test_a_person_is_erased_from_every_file_and_never_comes_back(lake, workspace):
    ids = lake.ids()
    her_id, others = ids["till-7301"], {key: each for key, each in ids.items() if each != ids["till-7301"]}
    assert set(ids) - set(others) == {"till-7301", "880417", "m-mem5150"}
    before = lake.traces(her_id)
    assert {value for values in before.values() for value in values} >= {*HERS, her_id}
    areas = {"exports", "history", "landed", "rejects", "state", "streams", "tables"}
    assert {path.partition("/")[0] for path in before} == areas

    said = workspace.seamline("forget", "--email", "ZQ.old@mail.example", "--yes").out
    assert lake.traces(her_id) == {}
    assert "by `people` on 2025-01-01 to 2025-01-02; its next delivery removes them" in said
    assert "by `orders` on 2025-01-01 to 2025-01-02; ask the recipient" in said
    assert lake.ids() == others
    assert workspace.rows("tills", "id", "note") == [("till-2002", "referred by [erased]"), ("till-3003", None)]
    assert workspace.rows("orders", "order") == [("ord-2",)]
    assert workspace.rows("tickets", "body") == [("hello",)]
    assert workspace.rows("events", "messageId") == [("m3",), ("m5",), ("m6",), ("m8",)]
    assert workspace.rows("customer_360", "given_name") == [("Hugo",), ("Otto",)]
    assert traces(lake.root / "rejects", ["till-2002,Otto"])
    (receipt,) = (json.loads(path.read_text()) for path in (lake.root / "erasures/receipts").iterdir())
    assert (receipt["people"], receipt["tables"]["tills"]["rejects"]) == (1, 2)

    # Sent again, under the old keys and under new ones.
    lake.tills(3, ZELDA, "till-9,Zelda,Quarrington,,(415) 555-0142,,", "till-7301,Zelda,unsplittable", HUGO)
    lake.accounts(3, "5,U,Zelda Quarrington,ZELDA.Q@mail.example", "990528,U,Zelda Quarrington,")
    lake.members(3)
    lake.csv("orders", 3, "order,customer,ship_to", "ord-5,till-7301,7 Juniper Walk")
    lake.post(page(9, "device-of-hers", "her-secret-page"), identify(10, "new", "6", email="zelda.q@mail.example"))
    said = workspace.run("2025-01-03").out
    assert "load tills: 4 read = 1 loaded + 0 superseded + 0 rejected + 3 suppressed" in said
    assert lake.traces(her_id) == {}
    removed = pl.read_csv(workspace.root / "out/2025-01-03/people.csv").filter(change_type="removed")
    assert removed.select("person_id", "given_name").rows() == [(her_id, None)]
    assert (workspace.root / "out/2025-01-03/shouted.csv").read_text().split() == [
        "shout,change_type",
        "NOTGNIRRAUQ,removed",
    ]

    # Replayed, corrected, undone and read again.
    lake.tills(1, ZELDA, OTTO, HUGO)
    workspace.seamline("run", "--from", "2025-01-01", "--to", "2025-01-03", "--through", "load")
    for file in (
        "tills_20250101.csv.gz.pgp",
        "tills_20250102.csv.gz.pgp",
        "accounts_20250102.zip",
        "members_20250103.parquet",
    ):
        workspace.seamline("undo", file)
    for feed in ("tills", "accounts", "members", "orders", "events"):
        workspace.seamline("reload", feed)
    workspace.run("2025-01-04")
    assert lake.traces(her_id) == {}
    assert not list(lake.root.rglob("*.sealed"))
    assert lake.ids() == others
    assert workspace.rows("tills", "id") == [("till-2002",), ("till-3003",)]
    assert workspace.rows("events", "messageId") == [("m3",), ("m5",), ("m6",), ("m8",)]


def test_a_user_known_only_from_events_is_found_by_an_earlier_email(workspace):
    workspace.configure("""
        name: site
        couriers: {site: {stream: segment}}
        events: {inputs: [{courier: site}]}
        destinations: {crm: {url: out}}
        exports: {events: {table: events, destination: crm, send: changes, path: "{{day}}/events.jsonl"}}
    """)
    lake = Lake(workspace, None)
    lake.post(
        identify(1, "device-of-hers", "880417", email="zq.old@mail.example", firstName="Zelda"),
        identify(2, "device-of-hers", "880417", email="zelda.q@mail.example") | {"timestamp": "2025-01-01T11:00:00Z"},
        identify(3, "other", None, email="zelda.q@mail.example", name="Zelda Quarrington") | {"timestamp": "never"},
        page(4, "device-of-hers", "her-secret-page", timestamp="never"),
        page(5, "ottos", "sale", userId="2", properties={"shared_with": "zq.old@mail.example"}),
    )
    workspace.run("2025-01-01")
    workspace.seamline("forget", "--email", "zq.old@mail.example", "--yes")
    assert lake.traces() == {}
    workspace.run("2025-01-02")
    changes = pl.read_ndjson(workspace.root / "out/2025-01-02/events.jsonl").select("messageId", "change_type")
    assert sorted(changes.rows()) == [("m1", "removed"), ("m2", "removed"), ("m5", "changed")]
