"""Copies a source's bytes into the lake, and queues them in the feed's inbox for the parse and load steps."""

import sys
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import BinaryIO

import xxhash

from seamline.context import Context
from seamline.lake.inbox import Inbox, InboxEntry
from seamline.lake.ledger import Arrival, Ledger
from seamline.lake.parts import fresh_id

_CHUNK = 1 << 20


class Landing:
    """One fetch of one feed from one courier: what came before it, and what it lands. Nothing loads until `queue`."""

    def __init__(self, context: Context, feed: str, courier: str) -> None:
        self._context, self._feed, self._courier = context, feed, courier
        sources = context.project.feeds[feed].sources
        self.index = [source.courier for source in sources].index(courier)
        self.source = sources[self.index]
        self.inbox = Inbox(context.lake.store, feed)
        # The inbox first: a rival load moves arrivals from it to the ledger, and none may slip between the two reads.
        entries, self.ledger = self.inbox.read(), Ledger.of(context.lake.table(feed))
        self.entries = [each for each in entries if each.courier == courier]
        earlier = [*(each.id for each in entries), *(each.arrival.fetched for each in self.ledger.deliveries)]
        self._clock = fresh_id()
        # The random bits keep apart two fetches that have seen the same ids.
        self.id = max(self._clock, max(earlier, default=0) + 1 + self._clock % (1 << 20))
        own = [delivery for delivery in self.ledger.live if delivery.arrival.courier == courier]
        own.sort(key=lambda delivery: delivery.arrival.fetched)
        self.published = [delivery.arrival for delivery in own]
        """What the table's commits have published, oldest first."""
        self.loaded = [delivery.arrival for delivery in own if not delivery.undone]
        """The same without what was undone, which a source is asked for again."""

    @cached_property
    def waiting(self) -> dict[Arrival, date]:
        """What earlier fetches queued and has not loaded, with the day of the run that was to load it.

        A file that an erasure has deleted is left out, so that the source is asked for it again.
        """
        published = {arrival.slot: arrival.fetched for arrival in self.published}
        return {
            arrival: each.run_day
            for each in self.entries
            for arrival in each.arrivals
            if arrival.fetched > published.get(arrival.slot, -1) and self._context.lake.store.stat(arrival.landed)
        }

    def land(self, path: str, content: BinaryIO, folder: str = "") -> Arrival:
        """Copy bytes into the lake. A `path` that the day has already is a correction; its ending is the format."""
        landed = f"landed/{folder or self._feed}/{self.id}-{path.replace('/', '-')}"
        with self._context.lake.store.create(landed) as copy:
            digest, size = copy_hashing(content, copy)
        is_snapshot = self.source.load == "truncate"
        day = self._context.day
        return self.own(Arrival(self._courier, path, day, self.index, digest, digest, size, landed, 0, is_snapshot))

    def own(self, arrival: Arrival) -> Arrival:
        """The arrival, as one that this fetch brought."""
        return replace(arrival, fetched=self.id, clock=0 if self._clock == self.id else self._clock)

    def queue(
        self, arrivals: Iterable[Arrival], withdrawn: Iterable[Arrival] = (), keeping: Collection[Arrival] = ()
    ) -> None:
        """Replace what waits to load with `arrivals`, which must include those of `waiting` that should still load.

        The load retires the `withdrawn`. Those in `keeping` go on waiting for their own days' runs.
        """
        day, store = self._context.day, self._context.lake.store
        if pending := list(arrivals):
            store.sync()
            self.inbox.add(InboxEntry(self.id, self._courier, day, pending, [], [each.id for each in withdrawn]))
            store.sync()
        self.inbox.remove([each for each in self.entries if set(each.arrivals).isdisjoint(keeping)])


def copy_hashing(source: BinaryIO, target: BinaryIO | None, most: int = sys.maxsize) -> tuple[str, int]:
    """The digest and size of the source's first bytes, which are also written to the target if there is one."""
    digest, size = xxhash.xxh3_128(), 0
    while chunk := source.read(min(_CHUNK, most - size)):
        digest.update(chunk)
        size += len(chunk)
        if target:
            target.write(chunk)
    return digest.hexdigest(), size
