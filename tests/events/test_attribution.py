import csv
import io
import random
from collections import defaultdict
from decimal import Decimal

import pytest

from seamline.config.events import MODELS
from seamline.events import journeys

GOOGLE = "https://www.google.com/"
REVENUES = [f"{model}_revenue" for model in MODELS]


def test_each_model_shares_revenue_across_a_persons_devices(site):
    site.page("phone", -100, "https://too-early.example/")
    site.page("phone", 0, GOOGLE, "?gclid=1&utm_campaign=spring")
    site.page("laptop", 7, "https://t.co/")
    site.page("phone", 14, GOOGLE)
    site.page("laptop", 21, query="?utm_medium=email")
    site.order("laptop", 22, 150)
    site.page("phone", 23)
    site.page("stranger", 20, GOOGLE)
    for device in ("phone", "laptop"):
        site.identify(device, 30, "ada")
    site.run()
    assert site.rows("attribution", "position", "channel", *REVENUES) == [
        (1, "ad", 150, 0, 37.5, 60, 10),
        (2, "social", 0, 0, 37.5, 15, 20),
        (3, "search", 0, 0, 37.5, 15, 40),
        (4, "email", 0, 150, 37.5, 60, 80),
    ]
    assert site.rows("user_sources", "userId", "source_first_referrer_host", "source_last_channel") == [
        ("ada", "too-early.example", "direct")
    ]


def test_two_accounts_that_stitch_joins_share_their_touches(site):
    site.configure(rest="stitch: {same_person: [['event_users:old', 'event_users:new']]}")
    site.page("phone", 1, GOOGLE, user="old")
    site.order(None, 2, 10, user="new")
    site.run()
    assert site.rows("attribution", "userId", "anonymousId", "channel") == [("new", "phone", "search")]
    assert site.rows("user_sources", "userId", "source_first_channel") == [("new", "search"), ("old", "search")]


def test_credits_match_a_plain_model_and_add_up_exactly_however_the_work_is_cut(site, monkeypatch):
    monkeypatch.setattr(journeys, "_EVENTS_AT_ONCE", 100)
    monkeypatch.setattr(journeys, "_ROWS_AT_ONCE", 50)
    site.configure("window: 30d\nhalf_life: 1h")
    rng, expected = random.Random(1), {}
    for user in range(60):
        devices = [f"{user}-{n}" for n in range(rng.randint(1, 3))]
        for device in devices:
            site.identify(device, 0, f"u{user}")
        visits = [
            (day, site.page(rng.choice(devices), day, GOOGLE)) for day in sorted(rng.sample(range(70), user % 13))
        ]
        for day in rng.sample(range(70), 3):
            revenue = Decimal(rng.choice([1, -1999, 10**12 + 1, rng.randrange(10**6)])) / 100
            order = site.order(rng.choice(devices), day, str(revenue))
            expected[order] = revenue, [name for when, name in visits if day - 30 <= when <= day]
    site.run()

    found = defaultdict(list)
    for row in site.rows("attribution"):
        found[row["conversionId"]].append(row)
    assert found.keys() == expected.keys()
    assert any(not visits for _, visits in expected.values())
    for order, (revenue, visits) in expected.items():
        rows = sorted(found[order], key=lambda row: row["position"])
        assert [row["eventId"].rpartition("-")[2] for row in rows] == (visits or ["unattributed"])
        for model in MODELS:
            assert sum(row[f"{model}_revenue"] for row in rows) == revenue
            assert sum(row[f"{model}_credit"] for row in rows) == 1
            assert all(row[f"{model}_credit"] >= 0 for row in rows)
        assert all(abs(row["linear_revenue"] - revenue / len(rows)) <= Decimal("0.0001") for row in rows)
        assert rows[0]["first_touch_revenue"] == rows[-1]["last_touch_revenue"] == revenue


def test_an_order_counts_once_and_unreadable_revenue_is_reported(site):
    site.configure("conversions: [Order Completed, signed_up]")
    amounts = {site.order("a", 1, "$1,299.50", orderId="A1"): Decimal("1299.5"), site.order("a", 2, "1,299"): None}
    site.order("a", 1.1, 1299.5, order_id="A1")
    amounts[site.order("a", 3, None, total=19.990000000000002, order_id="undefined")] = Decimal("19.99")
    amounts[site.order("a", 4, 5, order_id="undefined")] = 5
    amounts[site.send("track", "a", 5, event="Signed Up")] = None
    site.send("track", "a", 6, event="Product Viewed", properties={"value": 3})
    said = site.run().err
    assert dict(site.rows("attribution", "conversionId", "linear_revenue")) == amounts
    assert "left out 1 conversion" in said
    assert "NULL for 1 conversion" in said


def test_tables_are_rebuilt_only_when_their_inputs_or_settings_change(site):
    site.page("a", 1, GOOGLE, user="ada")
    site.order("a", 10, 5)
    site.run()
    before = site.workspace.versions()
    site.run("2025-01-02")
    assert site.workspace.versions() == before

    site.configure("window: 2d")
    site.run("2025-01-02")
    changed = {name for name, version in site.workspace.versions().items() if version != before[name]}
    assert changed == {"touches", "attribution", "user_sources"}
    assert site.rows("attribution", "channel") == [("unattributed",)]


def test_a_project_with_no_events_yet_has_empty_tables(site):
    site.workspace.write("drops/none.ndjson", "")
    site.run()
    assert [site.rows(name) for name in ("events", "user_mapping", "touches", "attribution", "user_sources")] == [
        []
    ] * 5


def test_sql_and_exports_read_the_tables(site):
    site.configure(
        rest="""
        destinations: {out: {url: out}}
        exports:
          report: {table: report, destination: out, path: report.csv}
          events: {table: events, destination: out, path: events.csv}
          journeys: {table: attribution, destination: out, path: "journeys_{{day}}.csv", send: changes}
        """
    )
    query = """
        SELECT a.channel, a.linear_revenue, e.properties['coupon'] AS coupon, e.context.page.url AS url, c.email
        FROM attribution a JOIN events e ON e.messageId = a.conversionId
        JOIN customer_360 c ON c.person_id = e.person_id
    """
    site.workspace.write("sql/database/report.sql", query)
    site.page("a", 1, GOOGLE)
    site.identify("a", 1, "ada", email="ada@mail.example")
    site.order("a", 2, 5, user="ada", coupon="HI")
    site.workspace.seamline("check")
    site.run()
    out = {path.stem: list(csv.reader(io.StringIO(path.read_text()))) for path in site.workspace.root.glob("out/*.csv")}
    assert out["report"][1:] == [["search", "5.0000", "HI", "", "ada@mail.example"]]
    assert (len(out["events"]), len(out[next(name for name in out if name.startswith("journeys"))])) == (4, 2)


@pytest.mark.parametrize(
    ("settings", "files", "words"),
    [
        ("", {"sql/database/r.sql": "SELECT chanel FROM touches"}, "Did you mean `channel`"),
        ("", {"sql/domain/r.sql": "SELECT * FROM attribution"}, "is made after Stitch"),
        ("", {"sql/domain/touches.sql": "SELECT 1 AS a"}, "already a table named `touches`"),
        ("referrers: {social: 'https://a.example/'}", {}, "is not a host"),
        ("user_id_tag: email", {}, "is not a foreign key"),
        ("half_life: 0", {}, "events.half_life"),
        ("conversion: [a]", {}, "Did you mean `conversions`"),
    ],
)
def test_check_finds_mistakes(site, settings, files, words):
    site.configure(settings)
    for path, text in files.items():
        site.workspace.write(path, text)
    assert words in site.workspace.seamline("check", code=2).err


def test_a_project_without_events_has_none_of_the_tables(workspace):
    workspace.configure(
        "name: shop\ndestinations: {out: {url: out}}\nexports: {a: {table: touches, destination: out, path: a.csv}}"
    )
    assert "there is no table named `touches`" in workspace.seamline("check", code=2).err
