"""How code on an executor reaches a store, and which of its parts a task takes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from seamline.config.locations import Location
from seamline.connections import Connections
from seamline.errors import ConfigError
from seamline.lake.parts import Part, fresh_name
from seamline.stores import Store, open_store

Item = TypeVar("Item")

_TASK_ROWS = 500_000


@dataclass(frozen=True)
class Place:
    """A store with its credentials, in a form that a task can take along."""

    location: Location
    connections: Connections = field(compare=False)
    landmark: str
    """A file that is in the store. An executor that cannot see it has another folder under the same path."""
    private: bool = False
    name: str = field(default_factory=fresh_name)
    """The tasks of one step share a connection."""

    @contextmanager
    def opened(self) -> Iterator[Store]:
        store = _connect(self)
        yield store
        store.sync()


@lru_cache(maxsize=2)
def _connect(place: Place) -> Store:
    store = open_store(place.location, place.connections, private=place.private)
    if place.location.scheme == "file" and not store.stat(place.landmark):
        remedy = "Mount it on every executor under the same path, or use a bucket."
        raise ConfigError("the cluster's executors cannot see this folder", remedy, file=str(place.location))
    return store


def in_tasks(parts: Sequence[Part]) -> list[list[Part]]:
    """The parts in order, with small ones put together."""
    return packed(parts, lambda part: part.rows, _TASK_ROWS)


def packed(items: Iterable[Item], size: Callable[[Item], int], most: int) -> list[list[Item]]:
    """The items in order, with neighbours put together while their sizes add up to no more than `most`."""
    groups: list[list[Item]] = []
    total = 0
    for item in items:
        if total + size(item) > most or not groups:
            groups.append([])
            total = 0
        groups[-1].append(item)
        total += size(item)
    return groups
