"""Follows each device through its events to touches and conversions, a partition at a time."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial

import polars as pl

from seamline.config.events import EVENT_TABLES, EVENTS, SOURCE_COLUMNS, Events, snake_case
from seamline.context import counted
from seamline.engine import Engine, Frames, Rows
from seamline.events.channels import Referrers, classify, page_fields, with_referrer
from seamline.events.credit import credits, priced
from seamline.events.users import IDS, read_events, usable
from seamline.lake import Table

_EVENTS_AT_ONCE = 250_000
_CONVERSION = (
    "messageId",
    "timestamp",
    "userId",
    "person_id",
    "visitor",
    "conversion",
    "revenue",
    "currency",
    "order_id",
)
_TOUCH = ("visitor", *EVENT_TABLES["touches"].columns)
_SESSION_GAP = timedelta(minutes=30)
_CONTEXT = ("context.page", "context.campaign")


class Journeys:
    """The touches and conversions in a project's events. Events are grouped by device, and those by person."""

    def __init__(self, engine: Engine, inputs: dict[str, Table], settings: Events) -> None:
        self._engine, self._settings = engine, settings
        own = engine.read(inputs["identities"]).filter(pl.col("source_table") == "event_users")
        self._people = own.select("person_id", userId="record_key").keep()
        mapping = engine.read(inputs["user_mapping"], [*IDS, "is_shared"]).join(self._people, "userId", "left")
        # An event with no device has its user's id for one, so people are grouped by that id.
        by_device = [(_activity(engine, inputs[EVENTS], settings), "anonymousId"), (mapping, "anonymousId")]
        found = self._group(
            [*by_device, (self._people, "userId")], partial(_touches_and_conversions, Referrers(settings.referrers))
        ).keep()
        self.touches = found.filter(pl.col("conversion").is_null()).select(*_TOUCH)
        self._conversions = found.filter(pl.col("conversion").is_not_null()).select(*_CONVERSION)

    def credits(self) -> Rows:
        """The rows of `attribution`."""
        inputs = [(self._conversions, "visitor"), (self.touches, "visitor")]
        return self._group(inputs, partial(_credits, self._settings))

    def sources(self) -> Rows:
        """The rows of `user_sources`: each person's first and last touch."""
        known = self.touches.filter(pl.col("person_id").is_not_null())
        return self._group([(known, "person_id"), (self._people, "person_id")], _sources)

    def warnings(self) -> Iterator[str]:
        counts = self._group([(self._conversions, "visitor")], _count_left_out).collect().sum()
        if repeated := counts["repeated"].item():
            yield f"left out {counted(repeated, 'conversion')} with the `order_id` of another by the same person"
        if unreadable := counts["unreadable"].item():
            yield f"revenue is NULL for {counted(unreadable, 'conversion')} where it is not a plain number like 1299.50"

    def _group(self, inputs: list[tuple[Rows, str]], kernel: Callable[..., Frames]) -> Rows:
        return self._engine.group([(rows, pl.col(key)) for rows, key in inputs], kernel, at_once=_EVENTS_AT_ONCE)


def _touches_and_conversions(
    referrers: Referrers, events: pl.DataFrame, mapping: pl.DataFrame, people: pl.DataFrame
) -> Frames:
    """The touches of some devices, and then their conversions."""
    people = pl.concat([people, mapping.select(people.columns).drop_nulls()]).unique()
    rows = _with_visitors(events, mapping, people)
    found = [_touches(rows, referrers).select(_TOUCH), rows.drop_nulls("conversion").select(_CONVERSION)]
    yield pl.concat(found, how="diagonal")


def _credits(settings: Events, conversions: pl.DataFrame, touches: pl.DataFrame) -> Frames:
    return credits(priced(conversions), _in_order(touches), settings)


def _sources(touches: pl.DataFrame, people: pl.DataFrame) -> Frames:
    details = pl.col("timestamp", *SOURCE_COLUMNS)
    ends = details.first().name.prefix("source_first_"), details.last().name.prefix("source_last_")
    yield _in_order(touches).group_by("person_id").agg(ends).join(people, on="person_id").sort("userId")


def _count_left_out(reported: pl.DataFrame) -> Frames:
    conversions = priced(reported)
    unreadable = conversions.drop_nulls("revenue")["amount"].null_count()
    yield pl.DataFrame({"repeated": len(reported) - len(conversions), "unreadable": unreadable})


def _in_order(touches: pl.DataFrame) -> pl.DataFrame:
    return touches.sort("visitor", "timestamp", "messageId")


def _activity(engine: Engine, events: Table, settings: Events) -> Rows:
    """Every event, cut down to what attribution needs of it."""
    rows = read_events(engine, events, settings, ["messageId", "type", "event", "properties", *_CONTEXT])
    return rows.map(partial(_attribution_columns, settings))


def _attribution_columns(settings: Events, rows: pl.DataFrame) -> pl.DataFrame:
    is_page = pl.col("type") == "page"
    properties = pl.col("properties").map
    names = [name for name in rows["event"].drop_nulls().unique() if snake_case(name) in settings.conversions]
    converts = (pl.col("type") == "track") & pl.col("event").is_in(names)
    return rows.select(
        "messageId",
        "timestamp",
        "userId",
        *(pl.when(is_page).then(field) for field in page_fields()),
        # Events with no device must not all count as one device's.
        anonymousId=pl.coalesce("anonymousId", pl.when(pl.col("userId").is_null()).then("messageId"), "userId"),
        is_page=is_page,
        conversion=pl.when(converts).then("event"),
        revenue=pl.when(converts).then(pl.coalesce(properties.get(name) for name in settings.revenue)),
        currency=pl.when(converts).then(properties.get("currency").str.to_uppercase()),
        order_id=pl.when(converts).then(properties.get("order_id")),
    ).with_columns(order_id=usable("order_id", settings))


def _with_visitors(activity: pl.DataFrame, mapping: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    """All the activity of some devices, in order, with `session`, `userId`, `person_id` and `visitor` filled in.

    A device with one user is theirs throughout. On a shared one, anonymous events go to a user only if they lead
    up to the session's first sign-in; after a sign-out, anybody may be at the keyboard.
    """
    owners = mapping.filter(~pl.col("is_shared")).select("anonymousId", owner="userId")
    known = people.select("userId", is_known=True)
    rows = activity.join(known, on="userId", how="left").join(owners, on="anonymousId", how="left")
    rows = rows.with_columns(userId=pl.when("is_known").then("userId"))
    rows = rows.sort("anonymousId", "timestamp", "messageId")
    is_new = (pl.col("anonymousId") != pl.col("anonymousId").shift()) | (pl.col("timestamp").diff() > _SESSION_GAP)
    rows = rows.with_columns(session=is_new.fill_null(True).cum_sum())
    signed_in = pl.when(pl.col("userId").is_not_null()).then("session")
    leads_up = signed_in.forward_fill().ne_missing(pl.col("session")) & (signed_in.backward_fill() == pl.col("session"))
    rows = rows.with_columns(
        userId=pl.coalesce("userId", "owner", pl.when(leads_up).then(pl.col("userId").backward_fill()))
    )
    rows = rows.join(people, on="userId", how="left", maintain_order="left")
    # Two strangers may have used a shared device, so its anonymous events are one visitor's only within a session.
    is_shared = pl.col("userId").is_not_null().any().over("anonymousId")
    began = pl.when(is_shared).then(pl.col("timestamp").first().over("session").dt.epoch()).otherwise(0)
    stranger = pl.concat_str(began, "anonymousId", separator=":")
    return rows.with_columns(visitor=pl.coalesce("person_id", stranger)).drop("is_known", "owner")


def _touches(rows: pl.DataFrame, referrers: Referrers) -> pl.DataFrame:
    """The page views that brought somebody to the site, from the rows that `_with_visitors` gives."""
    views = rows.filter("is_page").drop("is_page", "conversion", "revenue", "currency", "order_id")
    # A stay is the part of a session that is one visitor's.
    stay = (pl.col("session") != pl.col("session").shift()) | (pl.col("visitor") != pl.col("visitor").shift())
    views = with_referrer(views, referrers).with_columns(
        opens_session=pl.col("session").is_first_distinct(), stay=stay.fill_null(True).cum_sum()
    )
    is_tagged = pl.col("tags").is_not_null()
    # A tagged link that opens a session came from outside, even if the site's own redirect is its referrer.
    outside = classify(views.filter(~pl.col("is_internal") | pl.col("opens_session")), referrers)
    outside = outside.filter(~pl.col("is_internal") | is_tagged)
    # Reloads, the back button and single-page sites all repeat the referrer that began the visit.
    is_new = (
        pl.when(is_tagged)
        .then(pl.struct("stay", "tags").is_first_distinct())
        .when(pl.col("referrer").is_not_null())
        .then(pl.struct("stay", "referrer").is_first_distinct())
        .otherwise("opens_session")
    )
    moment = pl.col("timestamp").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
    return outside.filter(is_new).with_columns(eventId=moment + "-" + pl.col("messageId"))
