"""How a source that is not a file drop lands its bytes, and hands them to the same parse and load as a drop's."""

from collections.abc import Collection, Iterable
from typing import BinaryIO

from seamline.context import Context
from seamline.lake.inbox import Consignment, Inbox
from seamline.lake.ledger import Arrival, Ledger
from seamline.lake.parts import fresh_id
from seamline.sources.files.landing import copy_hashing


class Handover:
    """One fetch of one feed from one courier. Nothing can load until `hand_over`."""

    def __init__(self, context: Context, feed: str, courier: str) -> None:
        self.id = fresh_id()
        self._context, self._feed, self._courier = context, feed, courier
        sources = context.project.feeds[feed].sources
        self.index = [source.courier for source in sources].index(courier)
        self.source = sources[self.index]
        self._inbox = Inbox(context.lake.store, feed)
        # The inbox first: a rival load moves arrivals from it to the ledger, and none may slip between the two reads.
        self._consignments = [each for each in self._inbox.read() if each.courier == courier]
        self.ledger = Ledger.of(context.lake.table(feed))
        own = [delivery for delivery in self.ledger.live if delivery.arrival.courier == courier]
        own.sort(key=lambda delivery: delivery.arrival.fetched)
        self.published = [delivery.arrival for delivery in own]
        """What the table's commits have published, oldest first."""
        self.loaded = [delivery.arrival for delivery in own if not delivery.undone]
        """The same without what was undone, which a source is asked for again."""
        published = {arrival.slot: arrival.fetched for arrival in self.published}
        self.waiting = {
            arrival: each.run_day
            for each in self._consignments
            for arrival in each.arrivals
            if arrival.fetched > published.get(arrival.slot, -1) and context.lake.store.stat(arrival.landed)
        }
        """What earlier fetches handed over and has not loaded, with the day of the run that was to load it.

        What an erasure has deleted is asked for again.
        """

    def land(self, path: str, content: BinaryIO, folder: str = "") -> Arrival:
        """Copy bytes into the lake. A `path` that the day has already is a correction; its ending is the format."""
        landed = f"landed/{folder or self._feed}/{self.id}-{path.replace('/', '-')}"
        with self._context.lake.store.create(landed) as copy:
            digest, size = copy_hashing(content, copy)
        is_snapshot = self.source.load == "truncate"
        return Arrival(
            self._courier, path, self._context.day, self.index, digest, digest, size, landed, self.id, is_snapshot
        )

    def hand_over(
        self, arrivals: Iterable[Arrival], withdrawn: Iterable[Arrival] = (), leaving: Collection[Arrival] = ()
    ) -> None:
        """Make these, and no others, what waits to load, so include those of `waiting` that still should.

        The load retires the `withdrawn`. Those in `leaving` go on waiting for their own days' runs.
        """
        day, store = self._context.day, self._context.lake.store
        if pending := list(arrivals):
            store.sync()
            self._inbox.add(Consignment(self.id, self._courier, day, pending, [], [each.id for each in withdrawn]))
            store.sync()
        self._inbox.remove([each for each in self._consignments if set(each.arrivals).isdisjoint(leaving)])
