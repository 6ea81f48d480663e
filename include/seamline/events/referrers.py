"""Well-known hosts and click ids, and what a visit that comes by them is."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from seamline.config.events import Channel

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
        "accounts.google.* appleid.apple.com login.microsoftonline.com login.live.com",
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


class Referrer(NamedTuple):
    channel: Channel | None
    network: str | None


class Referrers:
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
        """Hosts match by whole labels: neither `notgoogle.com` nor `google.example.com` is Google."""
        names = host.split("."), _COUNTRY_ENDING.sub(".*", host).split(".")
        endings = [".".join(labels[start:]) for start in range(len(names[0])) for labels in names]
        added, known = (next((hosts[e] for e in endings if e in hosts), None) for hosts in (self._added, self._known))
        if not added and _WEBMAIL.match(host) and not (known and known.channel == "email"):
            return Referrer("email", host)
        return added or known or Referrer(None, None)

    def of_source(self, source: str) -> Referrer:
        """A `utm_source` is a network's name or a host."""
        return self._named.get(source) or self.of_host(source)
