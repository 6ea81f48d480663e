"""What the export step and a destination's sender give each other."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from typing import Any, Generic, TypeVar

import polars as pl
import xxhash

from seamline.config.exports import Export
from seamline.context import Context
from seamline.destinations.base import CHANGE_TYPE, DestinationSettings
from seamline.engine import Engine, Rows
from seamline.stores import Store
from seamline.stores.locks import Lock

Settings = TypeVar("Settings", bound=DestinationSettings)


def fingerprint(*values: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(values, default=str).encode())


@dataclass
class Notes:
    """Small JSON documents that the lake keeps for one export and address.

    Those under `receipts/` say what has arrived. They are deleted when the delivery is complete, or its rows change.
    """

    store: Store
    folder: str
    lock: Lock | None

    def read(self, name: str) -> Any:
        """The document, or None."""
        try:
            return json.loads(self.store.read_bytes(f"{self.folder}/{name}.json"))
        except FileNotFoundError:
            return None

    def write(self, name: str, value: Any) -> None:
        if self.lock:
            self.lock.confirm()  # Every send is noted, so a run that has lost its lock stops here.
        self.store.write_bytes(f"{self.folder}/{name}.json", json.dumps(value).encode())

    def paths(self, folder: str) -> list[str]:
        return [entry.path for entry in self.store.walk(f"{self.folder}/{folder}")]

    def names(self, folder: str) -> list[str]:
        """The documents in a folder, without the folder's name."""
        return [path.rpartition("/")[2].removesuffix(".json") for path in self.paths(folder) if path.endswith(".json")]

    def sync(self) -> None:
        """Make what has been written outlast a power cut."""
        self.store.sync()


@dataclass(frozen=True)
class ExportRun:
    """One attempt to deliver an export."""

    context: Context
    name: str
    number: int
    """1 for the day's first delivery, then one more for each redelivery."""
    notes: Notes
    engine: Engine
    stack: ExitStack
    """It is closed when the attempt ends."""

    @property
    def export(self) -> Export:
        return self.context.project.exports[self.name]


@dataclass(frozen=True)
class Outgoing:
    """What is sent of one table, after consent and hashing. Its counts are final once its rows have been read."""

    table: str
    target: str
    rows: Rows
    """Read these once, unless they are changes."""
    counts: Counter[str]
    key: tuple[str, ...]
    """The columns that identify a row; none if only the whole row does."""
    is_changes: bool = False
    """Whether the rows have the column `change_type`. Removals come first."""
    is_whole: bool = True
    """Whether the rows are all that the destination should have."""

    @property
    def empty(self) -> pl.DataFrame:
        return self.rows.empty

    @property
    def columns(self) -> list[str]:
        """The table's own columns."""
        return [name for name in self.empty.columns if not (self.is_changes and name == CHANGE_TYPE)]

    @property
    def is_present(self) -> pl.Expr:
        """Whether a row is to be written, and not removed."""
        return pl.col(CHANGE_TYPE) != "removed" if self.is_changes else pl.lit(True)

    @property
    def frames(self) -> Iterator[pl.DataFrame]:
        return self.rows.frames()


@dataclass(frozen=True)
class Found:
    """A delivery that the destination itself shows."""

    day: date
    number: int
    place: str
    is_changes: bool
    is_readable: Callable[[], bool]
    read: Callable[[str], Iterator[pl.DataFrame]]
    """Reads back a table's rows."""


class Sender(ABC, Generic[Settings]):
    """Makes one delivery in two phases, so that a fault in the data sends nothing at all."""

    def __init__(self, run: ExportRun, settings: Settings) -> None:
        self.run = run
        self.settings = settings
        self.place = settings.address
        """Where messages and the status pages say that the rows went."""
        self.warnings: list[str] = []

    def deliveries(self, known: Mapping[date, int]) -> list[Found]:
        """The deliveries that the destination shows for these days, each given with the last number that is known."""
        return []

    @abstractmethod
    def prepare(self, tables: list[Outgoing]) -> None:
        """Read every row, and do all that can be done without changing the destination."""

    @abstractmethod
    def send(self) -> dict[str, int]:
        """Deliver what was prepared. The counts that it returns include `rows`."""
