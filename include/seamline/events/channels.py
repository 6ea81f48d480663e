"""Tells where a page view came from, by its address, its campaign and the well-known hosts among referrers."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote_plus

import polars as pl

from seamline.config.events import CAMPAIGN_FIELDS, Channel

# A host stands for its subdomains too, the longest match wins, and `.*` is any country's ending.
_NETWORKS: dict[Channel, dict[str, str]] = {
    "search": {
        "google": "google.* com.google.android.googlequicksearchbox",
        "bing": "bing.com",
        "yahoo": "search.yahoo.* yahoo.*",
        "duckduckgo": "duckduckgo.com",
        "baidu": "baidu.com",
        "yandex": "yandex.* ya.ru",
        "ecosia": "ecosia.org",
        "brave": "search.brave.com",
        "startpage": "startpage.com",
        "qwant": "qwant.com",
        "kagi": "kagi.com",
        "naver": "search.naver.com",
        "seznam": "search.seznam.cz",
        "sogou": "sogou.com",
        "aol": "search.aol.com",
        "ask": "ask.com",
    },
    "social": {
        "facebook": "facebook.com fb.com fb.me messenger.com com.facebook.katana",
        "instagram": "instagram.com com.instagram.android",
        "threads": "threads.net threads.com",
        "x": "x.com twitter.com t.co com.twitter.android",
        "linkedin": "linkedin.com lnkd.in com.linkedin.android",
        "youtube": "youtube.com youtu.be com.google.android.youtube",
        "tiktok": "tiktok.com",
        "pinterest": "pinterest.* pin.it com.pinterest",
        "reddit": "reddit.com redd.it com.reddit.frontpage",
        "snapchat": "snapchat.com",
        "whatsapp": "whatsapp.com wa.me",
        "telegram": "t.me telegram.org org.telegram.messenger",
        "discord": "discord.com",
        "bluesky": "bsky.app",
        "mastodon": "mastodon.social",
        "tumblr": "tumblr.com",
        "quora": "quora.com",
        "hacker news": "news.ycombinator.com",
        "vk": "vk.com",
        "weibo": "weibo.com",
    },
    "email": {
        "gmail": "mail.google.com gmail.com com.google.android.gm",
        "outlook": "outlook.com outlook.live.com mail.live.com outlook.office.com outlook.office365.com",
        "yahoo": "mail.yahoo.*",
        "proton": "mail.proton.me",
        "fastmail": "fastmail.com",
        "gmx": "gmx.*",
    },
    "ad": {
        "google": "googleadservices.com doubleclick.net googlesyndication.com syndicatedsearch.goog",
        "taboola": "taboola.com",
        "outbrain": "outbrain.com",
        "criteo": "criteo.com",
    },
    "referral": {
        "google": "docs.google.com drive.google.com sites.google.com groups.google.com news.google.* play.google.com "
        "calendar.google.com translate.google.*",
        "yahoo": "news.yahoo.* finance.yahoo.* sports.yahoo.*",
        "chatgpt": "chatgpt.com chat.openai.com",
        "claude": "claude.ai",
        "gemini": "gemini.google.com",
        "perplexity": "perplexity.ai",
        "copilot": "copilot.microsoft.com",
    },
    # Buyers come back from paying and signing in, which would otherwise be the last touch of every order.
    "internal": {
        "": "paypal.com checkout.stripe.com hooks.stripe.com pay.google.com klarna.com adyen.com "
        "accounts.google.* appleid.apple.com login.microsoftonline.com login.live.com"
    },
}
AD_CLICK_IDS = {
    **dict.fromkeys(("gclid", "gbraid", "wbraid", "dclid"), "google"),
    "msclkid": "bing",
    "yclid": "yandex",
    "ttclid": "tiktok",
    "twclid": "x",
    "li_fat_id": "linkedin",
    "rdt_cid": "reddit",
}
"""Facebook's `fbclid` is on unpaid links too, so it is not here."""
MEDIUMS: dict[Channel, str] = {
    "ad": r"cp[acmv]|ppc|sem|ads?|display|banner|re(?:targeting|marketing)|paid.*|.*[ _-](?:paid|ads?|cpc)",
    "email": r"e?[ _-]?mail|newsletter",
    "social": r"(?:organic[ _-]?)?social.*",
    "search": r"organic(?:[ _-]?search)?|search",
    "referral": r"referral|affiliates?|partner",
}
_COUNTRY_ENDING = re.compile(r"\.(?:com|(?:(?:com?|net|org)\.)?[a-z]{2})$|\.net$")
_WEBMAIL = re.compile(r"(?:web)?mail\d*\.[^.]+\.")
CAMPAIGN = [f"campaign_{field}" for field in CAMPAIGN_FIELDS]
_HOST = r"^\s*(?:[A-Za-z][\w+.-]*://|//)?(?:[^/?#@]*@)?(?i:www\.)?([^/?#:\s]*[^/?#:\s.])"
_SEARCH_TERM = "q|p|query|text|wd|word"
_LOOKED_UP = pl.Schema({"channel": pl.String, "network": pl.String})


class Referrer(NamedTuple):
    channel: Channel | None
    network: str | None


class Referrers:
    """Looks up a host or a source among the well-known ones, and those that the project adds."""

    def __init__(self, added: Mapping[Channel, Sequence[str]]) -> None:
        self._added = {host: Referrer(channel, host) for channel, hosts in added.items() for host in hosts}
        self._known = {
            host: Referrer(channel, network)
            for channel, networks in _NETWORKS.items()
            for network, hosts in networks.items()
            for host in hosts.split()
        }
        self._named = {each.network: each for each in reversed(self._known.values())}
        self._named |= {"twitter": self._named["x"], "fb": self._named["facebook"], "ig": self._named["instagram"]}
        self._named |= dict.fromkeys(("email", "newsletter"), Referrer("email", None))

    def of_host(self, host: str) -> Referrer:
        """What a host is. Hosts match by whole labels: `notgoogle.com` and `google.example.com` are not Google."""
        names = host.split("."), _COUNTRY_ENDING.sub(".*", host).split(".")
        endings = [".".join(labels[start:]) for start in range(len(names[0])) for labels in names]
        added, known = (next((hosts[e] for e in endings if e in hosts), None) for hosts in (self._added, self._known))
        if not added and _WEBMAIL.match(host) and not (known and known.channel == "email"):
            return Referrer("email", host)
        return added or known or Referrer(None, None)

    def of_source(self, source: str) -> Referrer:
        """What a `utm_source` is. It may be a network's name or a host."""
        return self._named.get(source) or self.of_host(source)


def page_fields() -> list[pl.Expr]:
    """What `classify` needs of an event. The page's properties go ahead of its context, as a site can set them."""
    page, campaign = (pl.col("context").struct.field(name) for name in ("page", "campaign"))
    return [
        *(
            pl.coalesce(pl.col("properties").map.get(name), page.struct.field(name)).alias(name)
            for name in ("url", "referrer", "search")
        ),
        *(campaign.struct.field(field).alias(f"campaign_{field}") for field in CAMPAIGN_FIELDS),
    ]


def with_referrer(views: pl.DataFrame, referrers: Referrers) -> pl.DataFrame:
    """Adds what is known of the referrer's host, and `is_internal`."""
    views = views.with_columns(referrer_host=_host("referrer"), own_host=_host("url"))
    views = views.with_columns(by_host=_look_up(views["referrer_host"], referrers.of_host))
    host, own_host = pl.col("referrer_host"), pl.col("own_host")
    is_own = (host == own_host) | host.str.ends_with("." + own_host) | own_host.str.ends_with("." + host)
    is_internal = (is_own | (pl.col("by_host").struct.field("channel") == "internal")).fill_null(False)
    return views.with_columns(is_internal=is_internal).drop("own_host")


def classify(views: pl.DataFrame, referrers: Referrers) -> pl.DataFrame:
    """Add to the rows of `with_referrer` the columns of a touch, and `tags`: its campaign and click id in one text."""
    views = _with_campaign(views)
    views = views.with_columns(
        _look_up(views["campaign_source"].str.to_lowercase(), referrers.of_source).alias("by_source"),
        pl.when(~pl.col("is_internal")).then(pl.col("by_host", "referrer", "referrer_host")),
    )
    by_host, by_source = pl.col("by_host").struct, pl.col("by_source").struct
    searched = pl.when(by_host.field("channel") == "search").then("referrer")
    views = views.with_columns(
        channel=_channel(),
        network=pl.coalesce(
            pl.col("click").replace_strict(AD_CLICK_IDS, default=None),
            by_source.field("network").replace("", None),
            pl.col("campaign_source").str.to_lowercase(),
            by_host.field("network"),
            "referrer_host",
            pl.when(pl.col("click") == "fbclid").then(pl.lit("facebook")),
        ),
        search_term=_parameter(searched, _SEARCH_TERM),
    )
    return views.with_columns(_decoded(views["search_term"])).drop("by_host", "by_source", "click", "search")


def _with_campaign(views: pl.DataFrame) -> pl.DataFrame:
    """Add the campaign and the click id. A page's `url` is often its canonical one, with the query in `search`."""
    search = pl.lit("?") + pl.col("search").str.strip_prefix("?")
    address = pl.concat_str(search, "url", separator="&", ignore_nulls=True)
    query = pl.when(address.str.contains("=", literal=True)).then(address).alias("query")
    found = views.select(query).select(
        *(
            _parameter(pl.col("query"), f"utm_{'campaign' if field == 'name' else field}").alias(column)
            for field, column in zip(CAMPAIGN_FIELDS, CAMPAIGN, strict=True)
        ),
        click=pl.coalesce(
            pl.col("query").str.extract(rf"[?&#]((?:{names})=[^&#]+)") for names in ("|".join(AD_CLICK_IDS), "fbclid")
        ),
    )
    views = views.with_columns(found["click"], *(pl.coalesce(name, _decoded(found[name])) for name in CAMPAIGN))
    return views.with_columns(
        tags=pl.concat_str(*CAMPAIGN, "click", separator="&", ignore_nulls=True).replace("", None),
        click=pl.col("click").str.split("=").list.first(),
    )


def _channel() -> pl.Expr:
    """A view's channel. What the link says of itself counts for more than where it was clicked."""
    medium = pl.col("campaign_medium").str.strip_chars().str.to_lowercase()
    by_host, by_source = (pl.col(name).struct.field("channel") for name in ("by_host", "by_source"))
    is_ad = pl.col("click").is_in(list(AD_CLICK_IDS))
    is_ad |= (by_host == "search") & pl.col("referrer").str.contains(r"^[^?#]*/(?:aclk|aclick)\b")
    return pl.coalesce(
        pl.when(is_ad).then(pl.lit("ad")),
        *(pl.when(medium.str.contains(f"^(?:{words})$")).then(pl.lit(name)) for name, words in MEDIUMS.items()),
        pl.when(by_host == "ad").then(by_host),
        by_source.replace("internal", None),
        by_host,
        pl.when(pl.col("click") == "fbclid").then(pl.lit("social")),
        pl.when(pl.col("referrer_host").is_null(), pl.col("tags").is_null()).then(pl.lit("direct")),
        pl.lit("referral"),
    )


def _host(column: str) -> pl.Expr:
    return pl.col(column).str.extract(_HOST).str.to_lowercase()


def _parameter(address: pl.Expr, names: str) -> pl.Expr:
    return address.str.extract(rf"[?&#](?i:{names})=([^&#]+)")


def _decoded(values: pl.Series) -> pl.Series:
    escaped = values.filter(values.str.contains("[%+]")).unique()
    return values.replace(escaped, pl.Series(map(unquote_plus, escaped), dtype=pl.String))


def _look_up(values: pl.Series, find: Callable[[str], Referrer]) -> pl.Series:
    distinct = values.drop_nulls().unique()
    found = pl.DataFrame([tuple(find(value)) for value in distinct], _LOOKED_UP, orient="row")
    rows = values.to_frame("value").join(found.with_columns(value=distinct), "value", "left", maintain_order="left")
    return rows.drop("value").to_struct()
