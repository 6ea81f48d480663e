"""Takes all events through to touches and credits, a share at a time, so that memory stays bounded."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from seamline.config.event_tables import EVENT_TABLES, EVENTS, SOURCE_COLUMNS
from seamline.config.events import Events
from seamline.context import counted
from seamline.engine import Engine, Frames, Rows
from seamline.events.credit import credits, priced
from seamline.events.ids import IDS
from seamline.events.referrers import Referrers
from seamline.events.visits import Visitors, activity, touches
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


class Journeys:
    """Events are taken in shares by device, and then touches and conversions by person."""

    def __init__(self, engine: Engine, inputs: dict[str, Table], settings: Events) -> None:
        self._engine, self._settings = engine, settings
        own = engine.read(inputs["identities"]).filter(pl.col("source_table") == "event_users")
        self._people = own.select("person_id", userId="record_key").keep()
        mapping = engine.read(inputs["user_mapping"], [*IDS, "is_shared"]).join(self._people, "userId", "left")
        # An event with no device is on one that is named after its user.
        by_device = [(activity(engine, inputs[EVENTS], settings), "anonymousId"), (mapping, "anonymousId")]
        found = self._group(
            [*by_device, (self._people, "userId")], partial(_follow, Referrers(settings.referrers))
        ).keep()
        self.touches = found.filter(pl.col("conversion").is_null()).select(*_TOUCH)
        self._conversions = found.filter(pl.col("conversion").is_not_null()).select(*_CONVERSION)

    def credits(self) -> Rows:
        inputs = [(self._conversions, "visitor"), (self.touches, "visitor")]
        return self._group(inputs, partial(_credits, self._settings))

    def sources(self) -> Rows:
        known = self.touches.filter(pl.col("person_id").is_not_null())
        return self._group([(known, "person_id"), (self._people, "person_id")], _sources)

    def warnings(self) -> Iterator[str]:
        counts = self._group([(self._conversions, "visitor")], _left_out).collect().sum()
        if repeated := counts["repeated"].item():
            yield f"left out {counted(repeated, 'conversion')} with the `order_id` of another by the same person"
        if unreadable := counts["unreadable"].item():
            yield f"revenue is NULL for {counted(unreadable, 'conversion')} where it is not a plain number like 1299.50"

    def _group(self, inputs: list[tuple[Rows, str]], kernel: Callable[..., Frames]) -> Rows:
        return self._engine.group([(rows, pl.col(key)) for rows, key in inputs], kernel, at_once=_EVENTS_AT_ONCE)


def _follow(referrers: Referrers, events: pl.DataFrame, mapping: pl.DataFrame, people: pl.DataFrame) -> Frames:
    """The touches of some devices, and then their conversions."""
    people = pl.concat([people, mapping.select(people.columns).drop_nulls()]).unique()
    rows = Visitors(mapping, people).resolve(events)
    found = [touches(rows, referrers).select(_TOUCH), rows.drop_nulls("conversion").select(_CONVERSION)]
    yield pl.concat(found, how="diagonal")


def _credits(settings: Events, conversions: pl.DataFrame, touches: pl.DataFrame) -> Frames:
    return credits(priced(conversions), _in_order(touches), settings)


def _sources(touches: pl.DataFrame, people: pl.DataFrame) -> Frames:
    details = pl.col("timestamp", *SOURCE_COLUMNS)
    ends = details.first().name.prefix("source_first_"), details.last().name.prefix("source_last_")
    yield _in_order(touches).group_by("person_id").agg(ends).join(people, on="person_id").sort("userId")


def _left_out(reported: pl.DataFrame) -> Frames:
    conversions = priced(reported)
    unreadable = conversions.drop_nulls("revenue")["amount"].null_count()
    yield pl.DataFrame({"repeated": len(reported) - len(conversions), "unreadable": unreadable})


def _in_order(touches: pl.DataFrame) -> pl.DataFrame:
    return touches.sort("visitor", "timestamp", "messageId")
