import json
from pathlib import Path

import pytest

MINUTE = 1 / 1440
GOOGLE = "https://www.google.com/"
PUBLIC = Path(__file__).parents[3] / "shared/formats/referrer/referer-tests.json"
VISITS = [
    (None, "", "direct", None),
    ("", "?page=2", "direct", None),
    (GOOGLE, "", "search", "google"),
    ("HTTPS://WWW.Google.CO.UK.:443/url", "", "search", "google"),
    ("android-app://com.google.android.gm/", "", "email", "gmail"),
    ("https://mail.google.com/mail/u/0", "", "email", "gmail"),
    ("https://docs.google.com/d/1", "", "referral", "google"),
    ("https://webmail.uni.example/", "", "email", "webmail.uni.example"),
    ("https://l.facebook.com/", "?fbclid=x", "social", "facebook"),
    (None, "?fbclid=x", "social", "facebook"),
    ("https://t.co/abc", "", "social", "x"),
    ("https://notgoogle.com/", "", "referral", "notgoogle.com"),
    ("https://google.com.fake.example/", "", "referral", "google.com.fake.example"),
    ("https://google.abc.de/", "", "referral", "google.abc.de"),
    ("https://google.com@blog.example/?from=facebook.com", "", "referral", "blog.example"),
    ("https://microsoft.co/", "", "referral", "microsoft.co"),
    ("https://myshop.example/", "", "referral", "myshop.example"),
    (GOOGLE, "?fbclid=y&gclid=x", "ad", "google"),
    (GOOGLE, "?notgclid=x", "search", "google"),
    ("https://www.google.com/aclk?sa=l", "", "ad", "google"),
    ("https://bing.com/", "?utm_medium=CPC", "ad", "bing"),
    ("https://instagram.com/", "?utm_source=ig&utm_medium=paid_social", "ad", "instagram"),
    (GOOGLE, "?utm_source=Weekly&utm_medium=email", "email", "weekly"),
    (None, "?utm_source=twitter", "social", "x"),
    (None, "?utm_source=flyer", "referral", "flyer"),
    ("https://click.shop.example/", "?utm_medium=email", "email", None),
    ("https://eu.forum.example/", "", "social", "forum.example"),
    ("https://kagi.com/", "", "referral", "kagi.com"),
]
INTERNAL = ["https://shop.example/a", "http://blog.shop.example", "https://www.paypal.com/", "https://pay.example/"]


def test_visits_are_classified_by_whole_labels_and_tags_and_internal_ones_dropped(site):
    site.configure("referrers: {social: forum.example, referral: kagi.com, internal: [www.pay.example]}")
    sent = {site.page(f"d{n}", 1, referrer, query): (referrer, query) for n, (referrer, query, *_) in enumerate(VISITS)}
    for referrer in INTERNAL:
        site.page(referrer, 1, referrer)
    site.run()
    assert [(*sent[name], *found) for name, *found in site.rows("touches", "messageId", "channel", "network")] == VISITS


def test_a_touch_has_its_keys_its_campaign_and_its_search_term(site):
    page = {"url": "https://shop.example/", "search": "?utm_campaign=50%25+off&utm_content=caf%C3%A9&utm_term=a"}
    properties = page | {"referrer": "https://duckduckgo.com/?t=h&q=red+shoes"}
    site.send("page", "laptop", 1.5, properties=properties, context={"campaign": {"term": "b"}})
    site.run()
    [touch] = site.rows("touches")
    assert (touch["anonymousId"], touch["eventId"]) == ("laptop", "2024-06-02T12:00:00.000Z-m00001")
    assert [touch[f"campaign_{name}"] for name in ("name", "content", "term")] == ["50% off", "café", "b"]
    assert (touch["referrer_host"], touch["search_term"]) == ("duckduckgo.com", "red shoes")


def test_page_views_that_go_on_with_a_visit_are_not_touches(site):
    views = [
        (0, GOOGLE, "?gclid=1", True),
        (1, GOOGLE, "?gclid=1", False),
        (2, GOOGLE, "shoes", False),
        (25, "https://shop.example/", "?utm_source=banner", False),
        (50, None, "", False),
        (51, "https://t.co/", "", True),
        (52, GOOGLE, "?gclid=2", True),
        (83, None, "", True),
        (200, GOOGLE, "", True),
    ]
    sent = [(site.page("laptop", minute * MINUTE, referrer, query), kept) for minute, referrer, query, kept in views]
    site.run()
    assert site.rows("touches", "messageId") == [(name,) for name, kept in sent if kept]


@pytest.mark.skipif(not PUBLIC.exists(), reason="the public test URLs are not beside the repository")
def test_no_public_test_referrer_is_put_in_a_wrong_channel(site):
    """The table is small, so a host that it does not know is a referral."""
    cases = {
        site.page(f"d{n}", 1, case["uri"]): case["medium"] for n, case in enumerate(json.loads(PUBLIC.read_text()))
    }
    site.run()
    found = dict(site.rows("touches", "messageId", "channel"))
    placed = {name: channel.replace("ad", "paid") for name, channel in found.items() if channel != "referral"}
    assert len(placed) > len(cases) / 3
    assert placed == {name: cases[name] for name in placed}
