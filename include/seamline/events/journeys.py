"""Takes all events through to touches and credits, a share at a time, so that memory stays bounded."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import polars as pl

from seamline.config.event_tables import EVENT_TABLES, EVENTS, SOURCE_COLUMNS
from seamline.config.events import Events
from seamline.context import counted
from seamline.events.credit import credits, priced
from seamline.events.referrers import Referrers
from seamline.events.visits import Visitors, activity, touches
from seamline.lake import Table
from seamline.lake.spill import Spill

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


class Journeys:
    """Events go to disk in shares by device, and touches and conversions by person. Read `touches` first."""

    def __init__(self, inputs: dict[str, Table], settings: Events) -> None:
        self._events, self._settings = inputs[EVENTS], settings
        own = inputs["identities"].scan().filter(pl.col("source_table") == "event_users")
        people = own.select("person_id", userId="record_key").collect()
        self._visitors = Visitors(inputs["user_mapping"].scan().collect(), people)
        self._shares = self._events.rows // _EVENTS_AT_ONCE + 1
        self._touches: Spill[int] = Spill()
        self._conversions: Spill[int] = Spill()
        self._no_touches = pl.DataFrame()
        self._counts: Counter[str] = Counter()

    def close(self) -> None:
        self._touches.close()
        self._conversions.close()

    def touches(self) -> Iterator[pl.DataFrame]:
        referrers = Referrers(self._settings.referrers)
        with closing(Spill[int]()) as devices:
            devices.sort_into(activity(self._events, self._settings), self._share("anonymousId"))
            for share in sorted(devices.groups):
                rows = self._visitors.resolve(pl.concat(devices.frames(share)))
                found = touches(rows, referrers).select("visitor", *EVENT_TABLES["touches"].columns)
                self._no_touches = found.clear()
                self._touches.sort_into([found], self._share("visitor"))
                self._conversions.sort_into([rows.drop_nulls("conversion").select(_CONVERSION)], self._share("visitor"))
                yield found

    def credits(self) -> Iterator[pl.DataFrame]:
        for share in sorted(self._conversions.groups):
            reported = pl.concat(self._conversions.frames(share))
            conversions = priced(reported)
            self._counts["repeated"] += len(reported) - len(conversions)
            self._counts["unreadable"] += conversions.drop_nulls("revenue")["amount"].null_count()
            yield from credits(conversions, self._touches_in(share), self._settings)

    def sources(self) -> Iterator[pl.DataFrame]:
        details = pl.col("timestamp", *SOURCE_COLUMNS)
        ends = details.first().name.prefix("source_first_"), details.last().name.prefix("source_last_")
        for share in sorted(self._touches.groups):
            by_person = self._touches_in(share).drop_nulls("person_id").group_by("person_id").agg(ends)
            yield by_person.join(self._visitors.people, on="person_id").sort("userId")

    def warnings(self) -> Iterator[str]:
        if repeated := self._counts["repeated"]:
            yield f"left out {counted(repeated, 'conversion')} with the `order_id` of another by the same person"
        if unreadable := self._counts["unreadable"]:
            yield f"revenue is NULL for {counted(unreadable, 'conversion')} where it is not a plain number like 1299.50"

    def _touches_in(self, share: int) -> pl.DataFrame:
        return pl.concat([self._no_touches, *self._touches.frames(share)]).sort("visitor", "timestamp", "messageId")

    def _share(self, column: str) -> pl.Expr:
        return pl.col(column).hash() % self._shares
