"""Who is sent, at which address, and what is said of the others."""

import hashlib
import json

import pytest

from tests.consent.conftest import IN, OUT
from tests.support.manual import examples
from tests.support.tables import query

PEOPLE = {"id": "", "card": "fk-card", "name": "full-name", "email": "email"}
RETAILER = {
    "shopify": """
        Customer ID,First Name,Last Name,Email,Phone,Country,Accepts Email Marketing,Accepts SMS Marketing
        1,Ann,Lee,ann@lee.org,206-555-7101,US,no,yes
        2,Bob,Ray,bob@ray.org,,United States,yes,no
        3,Carl,Weiss,carl@weiss.de,,Germany,no,no
        4,Dora,Roy,dora@roy.ca,,CA,yes,no
        5,Emil,Kranz,emil@kranz.de,,DE,no,no
        6,Fay,Moss,fay@moss.org,,US,yes,no
        7,Gus,Hale,gus@hale.org,,US,yes,no
        8,Hal,Ives,hal@ives.org,,,no,no
    """,
    "klaviyo": """
        Account,Email,Consent,Consent Timestamp
        Alder,bob@ray.org,UNSUBSCRIBED,2024-05-01 10:00:00
        Alder,carl@weiss.de,NEVER_SUBSCRIBED,
        Alder,emil@kranz.de,SUBSCRIBED,2024-05-01 10:00:00
        Birch,dora@roy.ca,SUBSCRIBED,2024-09-01 10:00:00
        Birch,ann@lee.org,SUBSCRIBED,2024-01-01 10:00:00
    """,
    "mailchimp": """
        Email Address,Status,OPTIN_TIME,UNSUB_TIME
        dora@roy.ca,unsubscribed,2023-01-01 10:00:00,2024-02-01 10:00:00
        ann@lee.org,unsubscribed,2023-01-01 10:00:00,2024-02-01 10:00:00
        fay@moss.org,cleaned,2023-01-01 10:00:00,
        carl@weiss.de,subscribed,2023-01-01 10:00:00,
    """,
    "do_not_mail": f"address\n{hashlib.sha256(b'gus@hale.org').hexdigest()}\n",
}


def test_the_retailer_of_the_docs(workspace):
    shown = next(each.text for each in examples("yaml") if each.page.name == "consent.md")
    couriers = "{stores: {url: drops}, mailer: {url: drops}, legal: {url: drops}}"
    workspace.configure(f"name: acme\ncouriers: {couriers}\ndestinations: {{crm: {{url: out}}}}\n{shown}")
    for feed, text in RETAILER.items():
        workspace.write(f"drops/{feed}_2025-01-01.csv", text)
    workspace.run()

    def sent(brand):
        return sorted(line.partition("@")[0] for line in (workspace.root / f"out/{brand}.csv").read_text().split()[1:])

    assert (sent("alder"), sent("birch")) == (["ann", "dora", "emil"], ["bob", "carl", "dora"])
    manifest = json.loads((workspace.root / "out/_alder_news.manifest.json").read_text())
    assert [manifest[why] for why in ("opted_out", "bounced", "no_opt_in")] == [2, 1, 2]
    asked = "SELECT brand, reason, file, row FROM consent JOIN customer_360 USING (person_id)"
    found = query(workspace, f"{asked} WHERE email LIKE 'bob%' AND channel = 'email' ORDER BY brand")
    no = {"reason": "opted_out", "file": "klaviyo_2025-01-01.csv", "row": 2}
    assert found[:2] == [{"brand": None, **no}, {"brand": "alder", **no}]
    assert found[2]["reason"] == "no_opt_out"
    printed = workspace.seamline("person", "--email", "bob@ray.org").out
    assert "opted_out" in printed.partition("Consent\n")[2].partition("Statements\n")[0]
    assert "accepts_email_marketing" in printed.partition("Statements\n")[2]


@pytest.mark.parametrize(
    ("selected", "expected"),
    [
        ("person_id, email FROM customer_360", "home@lee.org"),
        ("person_id, sha2(email, 256) AS email FROM customer_360", hashlib.sha256(b"home@lee.org").hexdigest()),
        ("person_id, email FROM web", "home@lee.org"),
        ("person_id, base64(cast(email AS binary)) AS email FROM customer_360", None),
    ],
)
def test_a_bounce_closes_only_its_address(shop, selected, expected):
    shop.export = "table: picked, columns: [email], channel: email"
    shop.workspace.write("sql/segments/picked.sql", f"SELECT {selected}")
    shop.feed("web", PEOPLE | {"gone": "email-opt/is-email-bounced"})
    sent = shop.night(1, web=["1,7,Ann Lee,home@lee.org,", "2,7,Ann Lee,work@lee.org,true"])
    assert shop.workspace.rows("customer_360", "email") == [("work@lee.org",)]
    assert sent == ([expected] if expected else [])


def test_an_address_that_no_stitched_record_has_is_closed_all_the_same(shop):
    shop.export = "table: picked, columns: [email, email_address], channel: email, brand: alder"
    picked = "SELECT person_id, o.email, email_address FROM orders o JOIN identities ON record_key = buyer"
    shop.workspace.write("sql/segments/picked.sql", picked)
    shop.feed("web", PEOPLE)
    shop.feed("orders", dict.fromkeys(("id", "buyer", "email", "email_address"), ""))
    shop.feed("stops", {"id": OUT, "shop": "brand"})
    shop.feed("gone", {"id": "email-opt/is-email-bounced"})
    shop.settings = "consent: {brands: [alder, birch]}"
    orders = ["1,1,A@x.org,", "2,1,b@x.org,", "3,1,c@x.org,", "4,1,d@x.org,ann@lee.org", "5,1,e@x.org,"]
    stops = ["a@x.org,", "b@x.org,birch", f"{hashlib.sha256(b'c@x.org').hexdigest()},alder"]
    sent = shop.night(1, web=["1,7,Ann Lee,ann@lee.org"], orders=orders, stops=stops, gone=["d@x.org"])
    assert sent == [",ann@lee.org", "b@x.org,", "e@x.org,"]
    assert shop.manifest["address_not_allowed"] == 2


def test_a_yes_is_for_its_own_address_which_may_be_beside_a_shared_one(shop):
    shop.feed("web", PEOPLE | {"ok": IN})
    rows = ["1,7,Ann Lee,home@lee.org,no", "2,8,Bob Ray,bob@ray.org,yes", "3,8,Bob Ray,home@lee.org,yes"]
    shop.settings = "stitch: {different_people: [['web:1', 'web:3']]}"
    assert shop.night(1, web=[*rows, "4,9,Cy Fox,cy@fox.org,yes", "5,9,Cy Fox,cy@work.org,"]) == [
        "bob@ray.org",
        "cy@fox.org",
    ]


def test_an_unknown_word_is_no_yes_until_it_is_given_a_meaning(shop):
    shop.feed("web", PEOPLE | {"ok": IN})
    assert shop.night(1, web=["1,7,Ann Lee,ann@lee.org,Active", "2,8,Bob Ray,bob@ray.org,OptedIn"]) == ["bob@ray.org"]
    assert "`ok` is neither yes nor no in 1 row" in shop.result.err
    shop.settings = "consent: {words: {ACTIVE: yes}}"
    assert shop.night(2) == ["ann@lee.org", "bob@ray.org"]


def test_each_channel_has_its_own_answer_and_a_suppression_audience_has_everyone(shop):
    shop.feed("web", PEOPLE | {"stop": OUT, "private": "do-not-sell", "no_post": "post-opt/is-post-opted-out"})
    rows = ["1,7,Ann Lee,ann@lee.org,spam,,", "2,8,Bob Ray,bob@ray.org,,true,", "3,9,Cy Fox,cy@fox.org,,,true"]
    shop.night(1, web=rows)
    assert shop.manifest["complained"] == 1
    for setting, names in {"channel: ads": "ac", "channel: post": "ab", "suppression: true": "abc"}.items():
        shop.export = f"table: customer_360, columns: [email], {setting}"
        assert "".join(line[0] for line in shop.night(1)) == names


def test_an_export_of_contact_details_names_its_channel(shop):
    shop.feed("consent", PEOPLE | {"phone": "phone", "stop": OUT})
    shop.workspace.write("sql/segments/picked.sql", "SELECT person_id, upper(email) AS a, phone AS b FROM customer_360")
    rows = ["1,7,Ann Lee,ann@lee.org,,true", "2,8,Bob Ray,bob@ray.org,,"]
    shop.export = "table: picked"
    assert shop.night(1, code=2, consent=rows) is None
    assert "sends contact details (`a`, `b`)" in shop.workspace.seamline("check", code=2).err
    shop.export = "table: picked, columns: [a]"
    assert shop.night(1) == ["BOB@RAY.ORG"]
    assert "it names no channel" in shop.result.err
    shop.workspace.seamline("check", code=2)
    assert len(shop.workspace.rows("consent_answers")) == 2, "the project's own `consent` keeps its name"


@pytest.mark.parametrize(
    ("columns", "export", "message"),
    [
        ({"stop": f"{OUT}, brand-alder"}, "channel: email, brand: aldre", "Did you mean `alder`?"),
        ({"stop": OUT}, "brand: alder", "Name the `channel`"),
        ({"stop": OUT, "shop": "brand"}, "channel: email", "under `consent.brands`"),
        ({"stop": OUT, "shop": "brand-alder"}, "channel: email", "no consent tag"),
        ({"ok": f"{IN}, brand-alder", "stop": f"{OUT}, brand-adler"}, "channel: email", "another column for `alder`"),
        ({"ok": IN, "at": "consent-dt-emial"}, "channel: email", "Did you mean `email`?"),
        ({"ok": f"{IN}, {OUT}"}, "channel: email", "would both allow and refuse email"),
        ({"stop": f"{{tag: {OUT}, means: {{x: yes}}}}"}, "channel: email", "Write `no` for a word that opts out"),
        ({"ok": f"{{tag: {IN}, means: {{Unsubscribed: yes}}}}"}, "channel: email", "a refusal as consent"),
        ({"ok": IN}, "channel: post, columns: [email]", "would ignore opt-outs from email"),
    ],
)
def test_mistakes_in_tags_are_found_by_check(shop, columns, export, message):
    shop.feed("web", PEOPLE | columns)
    shop.export = f"table: customer_360, {export}"
    shop.configure()
    assert message in shop.workspace.seamline("check", code=2).err


def test_a_misspelt_brand_stops_the_run_too(shop):
    shop.settings = "consent: {brands: [alder]}"
    shop.export += ", brand: alder"
    shop.feed("web", PEOPLE | {"stop": f"{OUT}, brand-adler"})
    assert shop.night(1, code=2, web=["1,7,Ann Lee,ann@lee.org,true"]) is None
    assert "not in `consent.brands`. Did you mean `alder`?" in shop.result.err


def test_a_projects_word_for_yes_is_no_consent_in_an_opt_out_column(shop):
    shop.settings = "consent: {words: {x: yes}}"
    shop.feed("web", PEOPLE | {"ok": IN, "stop": f"{{tag: {OUT}, means: {{open: not_opted_out}}}}"})
    rows = ["1,7,Ann Lee,ann@lee.org,x,open", "2,8,Bob Ray,bob@ray.org,,x", "3,9,Cy Fox,cy@fox.org,,open"]
    assert shop.night(1, web=rows) == ["ann@lee.org"]
    assert (shop.manifest["opted_out"], shop.manifest["no_opt_in"]) == (1, 1)


def test_what_systems_write_for_no_value_says_nothing(shop):
    shop.feed("web", PEOPLE | {"since": f"{{type: datetime, tag: {IN}}}", "stop": OUT})
    rows = ["1,7,Ann Lee,ann@lee.org,2024-01-01,NULL", "2,8,Bob Ray,bob@ray.org,1900-01-01,\\N"]
    rows += ["3,9,Cy Fox,cy@fox.org,1970-01-01 00:00:00,N/A", "4,6,Di Ash,di@ash.org,9999-12-31,0000-00-00 00:00:00"]
    assert shop.night(1, web=rows) == ["ann@lee.org"]
    assert shop.manifest["no_opt_in"] == 3
    assert "is neither" not in shop.result.err


def test_the_keywords_of_text_messages(shop):
    shop.export = "table: customer_360, columns: [phone], channel: sms"
    shop.feed("texts", {"id": "", "phone": "phone", "body": "sms-opt/is-sms-opted-in"})
    texts = ["1,+12065557101,Start", "2,+12065557102,STOPALL", "3,+12065557103,Arrêt", "4,+12065557104,quit"]
    assert shop.night(1, texts=texts) == ["+12065557101"]
    assert "is neither" not in shop.result.err


def test_only_a_yes_at_its_address_ends_a_bounce_and_an_unknown_brand_is_reported(shop):
    shop.settings = "consent: {brands: [alder]}"
    shop.feed("web", PEOPLE | {"status": IN})
    shop.feed("choices", {"who": "fk-card", "shop": "brand", "ok": IN}, "load: append")
    rows = ["1,7,Ann Lee,ann@lee.org,cleaned", "2,8,Bob Ray,bob@ray.org,", "3,9,Cy Fox,cy@fox.org,"]
    assert shop.night(1, web=rows, choices=["8,Alder,yes", "9,Aldre,yes"]) == ["bob@ray.org"]
    assert "the brand of 1 statement is not in `consent.brands`" in shop.result.err
    assert shop.night(2, choices=["7,,yes", "8,Aldre,no"]) == []
    assert shop.night(3, web=["1,7,Ann Lee,ann@lee.org,subscribed"]) == ["ann@lee.org"]
