"""Follows each device to its touches and conversions, and shares each conversion among the touches that led to it."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from typing import Literal

import polars as pl

from seamline.config.events import EVENT_TABLES, EVENTS, MODELS, SOURCE_COLUMNS, Events, snake_case
from seamline.context import counted
from seamline.engine import Engine, Frames, Rows
from seamline.events.channels import CAMPAIGN, Referrers, classify, page_fields, with_referrer
from seamline.events.users import IDS, read_events, usable
from seamline.lake import Table

MONEY = pl.Decimal(15, 4)
CREDIT = pl.Decimal(7, 6)
UNATTRIBUTED = "unattributed"
_ROWS_AT_ONCE = 250_000
_END_SHARE = 0.4
_GROUPED = r"^-?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})$"
_EVENTS_AT_ONCE = 250_000
_ORDER = ("conversion", "revenue", "currency", "order_id")
_CONVERSION = ("messageId", "timestamp", "userId", "person_id", "visitor", *_ORDER)
_TOUCH = ("visitor", *EVENT_TABLES["touches"].columns)
_SESSION_GAP = timedelta(minutes=30)


def priced(conversions: pl.DataFrame) -> pl.DataFrame:
    """Each conversion once, with its revenue as `amount`. That is null for ambiguous text like `1,299`."""
    text = pl.col("revenue").str.replace_all(r"[\s\p{Sc}]", "")
    plain = pl.when(text.str.contains(_GROUPED)).then(text.str.replace_all(",", "")).otherwise(text)
    kinds = {name: snake_case(name) for name in conversions["conversion"].unique()}
    rows = conversions.with_columns(amount=plain.cast(MONEY, strict=False))
    # A reloaded receipt page, or a browser and a server that both report, send one order under several messageIds.
    order = pl.struct("visitor", pl.col("conversion").replace(kinds), "order_id")
    rows = rows.sort(pl.col("amount").is_null(), "timestamp", "messageId")
    return rows.filter(pl.col("order_id").is_null() | order.is_first_distinct())


def credits(conversions: pl.DataFrame, touches: pl.DataFrame, settings: Events) -> Iterator[pl.DataFrame]:
    """The rows of `attribution`. `touches` are all those of these visitors, in order of visitor and time."""
    spans = _with_spans(conversions, touches, settings)
    details = touches.select("anonymousId", "eventId", "channel", "network", *CAMPAIGN, touched_at="timestamp")
    # A robot can have thousands of both, so their pairs are made a few at a time.
    for some in spans.with_columns(batch=pl.col("touch_count").cum_sum() // _ROWS_AT_ONCE).partition_by("batch"):
        pairs = some.with_columns(position=pl.int_ranges(1, pl.col("touch_count").clip(1) + 1)).explode("position")
        pairs = pairs.with_columns(position=pl.when(pl.col("touch_count") > 0).then("position"))
        pairs = pairs.hstack(details.select(pl.all().gather(pairs["start"] + pairs["position"] - 1)))
        yield _with_credits(pairs, settings).with_columns(pl.col("eventId", "channel").fill_null(UNATTRIBUTED))


def _with_spans(conversions: pl.DataFrame, touches: pl.DataFrame, settings: Events) -> pl.DataFrame:
    """The conversions, each with the row at which its touches `start`, and their count."""
    times = touches.select("visitor", "timestamp", row=pl.int_range(pl.len()))
    rows = conversions.sort("visitor", "timestamp", "messageId")

    def nearest(moment: pl.Expr, strategy: Literal["forward", "backward"]) -> pl.Series:
        wanted = rows.select("visitor", timestamp=moment)
        return wanted.join_asof(times, on="timestamp", by="visitor", strategy=strategy, check_sortedness=False)["row"]

    start, last = nearest(pl.col("timestamp") - settings.window, "forward"), nearest(pl.col("timestamp"), "backward")
    return rows.select(
        *("conversion", "order_id", "currency", "userId", "person_id", "amount"),
        conversionId="messageId",
        converted_at="timestamp",
        start=start,
        touch_count=(last - start + 1).fill_null(0).clip(0),
    )


def _weights(settings: Events) -> dict[str, pl.Expr]:
    count, position = pl.col("touch_count").clip(1), pl.col("position").fill_null(1)
    is_first, is_last = position == 1, position == count
    # Measured from the last touch, whose weight is then 1 however old it is.
    age = (pl.col("touched_at").last().over("conversionId") - pl.col("touched_at")).dt.total_microseconds()
    return {
        "first_touch": is_first,
        "last_touch": is_last,
        "linear": position > 0,
        "position_based": pl.when(is_first | is_last).then(_END_SHARE).otherwise((1 - 2 * _END_SHARE) / (count - 2)),
        "time_decay": 0.5 ** (age.fill_null(0) / (settings.half_life.total_seconds() * 1e6)),
    }


def _with_credits(pairs: pl.DataFrame, settings: Events) -> pl.DataFrame:
    weights = pairs.with_columns(weight.cast(pl.Float64).alias(name) for name, weight in _weights(settings).items())
    running = weights.with_columns(pl.col(MODELS).cum_sum().over("conversionId"))
    running = running.with_columns(pl.col(MODELS) / pl.col(MODELS).last().over("conversionId"))
    units = pl.col("amount").to_physical().cast(pl.Int64)
    return running.with_columns(
        *(_part(pl.lit(10**CREDIT.scale), model, CREDIT).alias(f"{model}_credit") for model in MODELS),
        *(_part(units, model, MONEY).alias(f"{model}_revenue") for model in MODELS),
    )


def _part(units: pl.Expr, running_share: str, kind: pl.Decimal) -> pl.Expr:
    """A touch's part of a whole. Running totals are rounded rather than parts, so that the parts add up exactly."""
    total = (units * pl.col(running_share)).round().cast(pl.Int64)
    part = total - pl.when(pl.col("position") > 1).then(total.shift()).otherwise(0)
    return (part.cast(pl.Decimal(38, kind.scale)) / pl.lit(10**kind.scale)).cast(kind)


class Journeys:
    """The touches and conversions in a project's events. Events are grouped by device, and those by person."""

    def __init__(self, engine: Engine, inputs: dict[str, Table], settings: Events) -> None:
        self._engine, self._settings = engine, settings
        own = engine.read(inputs["identities"]).filter(pl.col("source_table") == "event_users")
        self._people = own.select("person_id", userId="record_key").keep()
        mapping = engine.read(inputs["user_mapping"], [*IDS, "is_shared"]).join(self._people, "userId", "left")
        events = read_events(engine, inputs[EVENTS], settings, ["messageId", "type", "event", "properties", "context"])
        activity = events.map(partial(_attribution_columns, settings))
        # An event with no device has its user's id for one, so people are grouped by that id.
        by_device = [(activity, "anonymousId"), (mapping, "anonymousId"), (self._people, "userId")]
        found = self._group(by_device, partial(_touches_and_conversions, Referrers(settings.referrers))).keep()
        self.touches = found.filter(pl.col("conversion").is_null()).select(*_TOUCH)
        self._conversions = found.filter(pl.col("conversion").is_not_null()).select(*_CONVERSION)

    def credits(self) -> Rows:
        """The rows of `attribution`."""
        inputs, settings = [(self._conversions, "visitor"), (self.touches, "visitor")], self._settings
        return self._group(inputs, lambda reported, touches: credits(priced(reported), _in_order(touches), settings))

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


def _attribution_columns(settings: Events, rows: pl.DataFrame) -> pl.DataFrame:
    """The events, cut down to what attribution needs of them."""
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
    views = rows.filter("is_page").drop("is_page", *_ORDER)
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
