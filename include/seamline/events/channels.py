"""Tells from a page view's address, referrer and campaign where it came from."""

from collections.abc import Callable
from urllib.parse import unquote_plus

import polars as pl

from seamline.config.event_tables import CAMPAIGN_FIELDS
from seamline.events.referrers import AD_CLICK_IDS, MEDIUMS, Referrer, Referrers

CAMPAIGN = [f"campaign_{field}" for field in CAMPAIGN_FIELDS]
_HOST = r"^\s*(?:[A-Za-z][\w+.-]*://|//)?(?:[^/?#@]*@)?(?i:www\.)?([^/?#:\s]*[^/?#:\s.])"
_SEARCH_TERM = "q|p|query|text|wd|word"
_PLACED = pl.Schema({"channel": pl.String, "network": pl.String})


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
    views = views.with_columns(by_host=_placed(views["referrer_host"], referrers.of_host))
    host, own_host = pl.col("referrer_host"), pl.col("own_host")
    is_own = (host == own_host) | host.str.ends_with("." + own_host) | own_host.str.ends_with("." + host)
    is_internal = (is_own | (pl.col("by_host").struct.field("channel") == "internal")).fill_null(False)
    return views.with_columns(is_internal=is_internal).drop("own_host")


def classify(views: pl.DataFrame, referrers: Referrers) -> pl.DataFrame:
    """Follows `with_referrer`. Adds the columns of a touch, and `tags`: its campaign and click id in one text."""
    views = _with_campaign(views)
    views = views.with_columns(
        _placed(views["campaign_source"].str.to_lowercase(), referrers.of_source).alias("by_source"),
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
    """A page's `url` is often its canonical one, with the query left in `search`."""
    address = pl.concat_str(
        pl.lit("?") + pl.col("search").str.strip_prefix("?"), "url", separator="&", ignore_nulls=True
    )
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
    """What the link says of itself goes ahead of where it was clicked."""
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


def _placed(values: pl.Series, place: Callable[[str], Referrer]) -> pl.Series:
    distinct = values.drop_nulls().unique()
    placed = pl.DataFrame([tuple(place(value)) for value in distinct], _PLACED, orient="row")
    rows = values.to_frame("value").join(placed.with_columns(value=distinct), "value", "left", maintain_order="left")
    return rows.drop("value").to_struct()
