"""How code on an executor reaches a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from seamline.config.locations import Location
from seamline.connections import Connections
from seamline.errors import ConfigError
from seamline.stores import Store, open_store


@dataclass(frozen=True)
class Place:
    """A store with its credentials, in a form that a task can take along."""

    location: Location
    connections: Connections
    landmark: str
    """A file that is in the store. An executor that cannot see it has another folder under the same path."""
    private: bool = False

    @contextmanager
    def opened(self) -> Iterator[Store]:
        store = open_store(self.location, self.connections, private=self.private)
        if self.location.scheme == "file" and not store.stat(self.landmark):
            remedy = "Mount it on every executor under the same path, or use a bucket."
            raise ConfigError("the cluster's executors cannot see this folder", remedy, file=str(self.location))
        yield store
        store.sync()
