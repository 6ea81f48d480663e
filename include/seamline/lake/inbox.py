"""Files that are fetched but not yet loaded. Each fetch leaves a consignment, and the day's load removes it."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

from pydantic import TypeAdapter

from seamline.lake.erasures import anybody_is_erased
from seamline.lake.ledger import Arrival, Ledger
from seamline.lake.table import Table
from seamline.stores import Store


@dataclass(frozen=True)
class Control:
    """A control file's claim about the files that came with it."""

    path: str
    rows: int
    day: date
    files: list[str]


@dataclass(frozen=True)
class Consignment:
    """All that one run still has to load from one courier."""

    id: int
    courier: str
    run_day: date
    arrivals: list[Arrival]
    controls: list[Control] = field(default_factory=list)
    withdrawn: list[int] = field(default_factory=list)
    """Loaded deliveries that these replace under other names: the old parts of a rewritten Parquet folder."""


_JSON = TypeAdapter(Consignment)


class Inbox:
    def __init__(self, store: Store, feed: str) -> None:
        self._store = store
        self._feed = feed
        self._folder = f"inbox/{feed}"

    def read(self) -> list[Consignment]:
        """Oldest first."""
        consignments = []
        for path in sorted(entry.path for entry in self._store.list(self._folder) if entry.path.endswith(".json")):
            with suppress(FileNotFoundError):  # Another run has just loaded it.
                consignments.append(_JSON.validate_json(self._store.read_bytes(path)))
        return consignments

    def add(self, consignment: Consignment) -> None:
        self._store.write_bytes(self._path(consignment), _JSON.dump_json(consignment))

    def remove(self, consignments: list[Consignment]) -> None:
        if consignments and anybody_is_erased(self._store):
            self._store.delete(self._unvetted_copies(consignments))
        self._store.delete([self._path(consignment) for consignment in consignments])

    def _unvetted_copies(self, leaving: list[Consignment]) -> set[str]:
        """A landed file stays only while it waits to load, or if it has loaded and holds no erased person."""
        ids = {consignment.id for consignment in leaving}
        needed = {arrival.landed for each in self.read() if each.id not in ids for arrival in each.arrivals}
        loaded = Ledger.of(Table(self._store, self._feed)).deliveries
        needed |= {delivery.arrival.landed for delivery in loaded if not delivery.parsed.holds_erased}
        return {arrival.landed for each in leaving for arrival in each.arrivals} - needed

    def _path(self, consignment: Consignment) -> str:
        return f"{self._folder}/{consignment.id}.json"
