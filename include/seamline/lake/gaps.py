"""Gaps: the days of a feed that were due and have not loaded."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

from seamline.config.feeds import Feed
from seamline.lake.inbox import Inbox
from seamline.lake.lake import Lake
from seamline.lake.ledger import Ledger, first_day_in_effect
from seamline.stores import Store

_MOST_LISTED = 5


class UnfetchedDays:
    """The days on which a feed's fetch from one courier failed or never ran. Each is an empty file."""

    def __init__(self, store: Store, feed: str, courier: str) -> None:
        self._store, self._folder = store, f"inbox/{feed}/due/{courier}"

    def before(self, day: date) -> list[date]:
        names = (entry.path.rpartition("/")[2] for entry in self._store.list(self._folder))
        return sorted(date.fromisoformat(name) for name in names if name[0].isdecimal() and name < str(day))

    def add(self, days: Iterable[date]) -> None:
        if self._store.each(lambda day: self._store.write_bytes(f"{self._folder}/{day}", b""), days):
            self._store.sync()

    def remove(self, days: Iterable[date]) -> None:
        self._store.delete([f"{self._folder}/{day}" for day in days])


@dataclass(frozen=True)
class Gaps:
    """A feed's earlier days that are still due. A newer snapshot settles them."""

    feed: str
    unfetched: list[date]
    unloaded: list[date]
    """Their files are in the lake, and are held or cannot be read."""

    @staticmethod
    def of(lake: Lake, name: str, feed: Feed, today: date) -> "Gaps":
        store = lake.store
        unfetched = {day for courier in feed.couriers for day in UnfetchedDays(store, name, courier).before(today)}
        if not (waiting := [each for each in Inbox(store, name).read() if each.run_day < today]) and not unfetched:
            return Gaps(name, [], [])
        ledger = Ledger.of(lake.table(name))
        since, offset = first_day_in_effect(ledger.deliveries), max(each.day_offset for each in feed.sources)
        unloaded = {each.run_day for each in waiting if any(file.day >= since for file in each.arrivals)}
        unfetched = {day for day in unfetched - unloaded if day + timedelta(days=offset) >= since}
        return Gaps(name, sorted(unfetched), sorted(unloaded))

    @property
    def days(self) -> list[date]:
        return sorted([*self.unfetched, *self.unloaded])

    @property
    def cause(self) -> str:
        days = self.days
        named = ", ".join(map(str, days))
        if len(days) > _MOST_LISTED:
            named = f"{len(days):,} days from {days[0]} to {days[-1]}"
        return f"the feed `{self.feed}` has not loaded {named}"

    @property
    def remedy(self) -> str:
        first, last = self.days[0], self.days[-1]
        command = f"`seamline run --from {first} --to {last} --through load --skip-missing`"
        if self.unloaded:
            return (
                f"`seamline status --day {self.unloaded[0]}` says why. Have the files sent again, and any run loads "
                f"them. To give them up, remove them from the drop and run {command}."
            )
        return f"Any run loads the files once they have come. To give them up, run {command}."
