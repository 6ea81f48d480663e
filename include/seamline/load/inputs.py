"""Finds the input that a fetched file belongs to now, since a feed can be edited while its files wait or are kept."""

import re
from dataclasses import replace
from datetime import date
from functools import lru_cache

from seamline.config.feeds import Feed, Input
from seamline.config.patterns import pattern_for_day
from seamline.lake.ledger import Arrival


class Inputs:
    def __init__(self, feed: Feed) -> None:
        self._sources = feed.sources
        self._couriers = feed.couriers

    def adopt(self, arrival: Arrival) -> Arrival | None:
        """The arrival as it would be fetched today, or None if no input takes it.

        Another courier takes it only if its own has left the feed, as when that was renamed.
        """
        index = self._index(arrival)
        if index is None:
            return None
        source = self._sources[index]
        return replace(arrival, source=index, courier=source.courier, snapshot=source.load == "truncate")

    def under_todays_courier(self, arrival: Arrival) -> Arrival:
        return arrival if arrival.courier in self._couriers else self.adopt(arrival) or arrival

    def _index(self, arrival: Arrival) -> int | None:
        own = arrival.courier
        heirs = {i: each for i, each in enumerate(self._sources) if each.courier == own or own not in self._couriers}
        former = heirs.get(arrival.source)
        is_as_it_was = former is not None and (former.load == "truncate") == arrival.snapshot
        takers = [index for index, source in heirs.items() if _takes(source, arrival)]
        # Where no pattern matches, its own has been edited.
        if is_as_it_was and (arrival.source in takers or not takers):
            return arrival.source
        return max(takers, key=lambda index: heirs[index].expects(arrival.day), default=None)


def _takes(source: Input, arrival: Arrival) -> bool:
    if not source.files:
        return source.courier == arrival.courier
    return bool(_matcher(source.files, arrival.day).fullmatch(arrival.path))


@lru_cache(maxsize=1024)
def _matcher(pattern: str, day: date) -> re.Pattern[str]:
    """For the paths that a pattern names, and the parts of the folders that it names."""
    path = "/".join(name for name in pattern_for_day(pattern, day).split("/") if name not in ("", "."))
    return re.compile("[^/]*".join(map(re.escape, path.split("*"))) + "(/.*)?", re.DOTALL)
