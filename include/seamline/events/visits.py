"""Follows each device through its events: whose they are, and which page views begin a visit."""

from datetime import timedelta
from functools import partial

import polars as pl

from seamline.config.events import Events, snake_case
from seamline.engine import Engine, Rows
from seamline.events.channels import classify, page_fields, with_referrer
from seamline.events.ids import read_events, usable
from seamline.events.referrers import Referrers
from seamline.lake import Table

_SESSION_GAP = timedelta(minutes=30)
_CONTEXT = ("context.page", "context.campaign")


class Visitors:
    """Knows some devices, their users and the people that Stitch made of them."""

    def __init__(self, mapping: pl.DataFrame, people: pl.DataFrame) -> None:
        self._people = people
        """Each `userId` that stands for somebody, with its `person_id`."""
        self._owners = mapping.filter(~pl.col("is_shared")).select("anonymousId", owner="userId")

    def resolve(self, activity: pl.DataFrame) -> pl.DataFrame:
        """All the activity of some devices, in order, with `session`, `userId`, `person_id` and `visitor` filled in.

        A device with one user is theirs throughout. On a shared one, anonymous events go to a user only if they lead
        up to the session's first sign-in; after a sign-out, anybody may be at the keyboard.
        """
        known = self._people.select("userId", is_known=True)
        rows = activity.join(known, on="userId", how="left").join(self._owners, on="anonymousId", how="left")
        rows = rows.with_columns(userId=pl.when("is_known").then("userId"))
        rows = rows.sort("anonymousId", "timestamp", "messageId")
        is_new = (pl.col("anonymousId") != pl.col("anonymousId").shift()) | (pl.col("timestamp").diff() > _SESSION_GAP)
        rows = rows.with_columns(session=is_new.fill_null(True).cum_sum())
        signed_in = pl.when(pl.col("userId").is_not_null()).then("session")
        leads_up = signed_in.forward_fill().ne_missing(pl.col("session")) & (
            signed_in.backward_fill() == pl.col("session")
        )
        rows = rows.with_columns(
            userId=pl.coalesce("userId", "owner", pl.when(leads_up).then(pl.col("userId").backward_fill()))
        )
        rows = rows.join(self._people, on="userId", how="left", maintain_order="left")
        # Two strangers may have used a shared device, so what is nobody's there counts together only within a session.
        is_shared = pl.col("userId").is_not_null().any().over("anonymousId")
        began = pl.when(is_shared).then(pl.col("timestamp").first().over("session").dt.epoch()).otherwise(0)
        stranger = pl.concat_str(began, "anonymousId", separator=":")
        return rows.with_columns(visitor=pl.coalesce("person_id", stranger)).drop("is_known", "owner")


def activity(engine: Engine, events: Table, settings: Events) -> Rows:
    """Every event, cut down to what attribution needs of it."""
    rows = read_events(engine, events, settings, ["messageId", "type", "event", "properties", *_CONTEXT])
    return rows.map(partial(_cut_down, settings))


def _cut_down(settings: Events, rows: pl.DataFrame) -> pl.DataFrame:
    is_page = pl.col("type") == "page"
    properties = pl.col("properties").map
    names = [name for name in rows["event"].drop_nulls().unique() if snake_case(name) in settings.conversions]
    converts = (pl.col("type") == "track") & pl.col("event").is_in(names)
    return rows.select(
        "messageId",
        "timestamp",
        "userId",
        *(pl.when(is_page).then(field) for field in page_fields()),
        # An event with no device is not on the same one as all the others with none.
        anonymousId=pl.coalesce("anonymousId", pl.when(pl.col("userId").is_null()).then("messageId"), "userId"),
        is_page=is_page,
        conversion=pl.when(converts).then("event"),
        revenue=pl.when(converts).then(pl.coalesce(properties.get(name) for name in settings.revenue)),
        currency=pl.when(converts).then(properties.get("currency").str.to_uppercase()),
        order_id=pl.when(converts).then(properties.get("order_id")),
    ).with_columns(order_id=usable("order_id", settings))


def touches(rows: pl.DataFrame, referrers: Referrers) -> pl.DataFrame:
    """The page views that brought somebody to the site, from the rows that `resolve` gives."""
    views = rows.filter("is_page").drop("is_page", "conversion", "revenue", "currency", "order_id")
    sitting = (pl.col("session") != pl.col("session").shift()) | (pl.col("visitor") != pl.col("visitor").shift())
    views = with_referrer(views, referrers).with_columns(
        opens_session=pl.col("session").is_first_distinct(), sitting=sitting.fill_null(True).cum_sum()
    )
    is_tagged = pl.col("tags").is_not_null()
    # A tagged link that opens a session came from outside, even if the site's own redirect is its referrer.
    outside = classify(views.filter(~pl.col("is_internal") | pl.col("opens_session")), referrers)
    outside = outside.filter(~pl.col("is_internal") | is_tagged)
    # Reloads, the back button and single-page sites all repeat the referrer that began the visit.
    is_new = (
        pl.when(is_tagged)
        .then(pl.struct("sitting", "tags").is_first_distinct())
        .when(pl.col("referrer").is_not_null())
        .then(pl.struct("sitting", "referrer").is_first_distinct())
        .otherwise("opens_session")
    )
    moment = pl.col("timestamp").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
    return outside.filter(is_new).with_columns(eventId=moment + "-" + pl.col("messageId"))
