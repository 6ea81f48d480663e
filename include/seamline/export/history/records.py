"""The lake's memory of what an export has delivered. Nothing is ever inferred from the destination's contents."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

import xxhash

from seamline.context import Context
from seamline.stores import Store
from seamline.stores.locks import Lock, locked


def fingerprint(*values: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(values, default=str).encode())


@dataclass
class Delivery:
    """The latest attempt at one day."""

    number: int
    """1, then one more for each redelivery."""
    inputs: str
    """Identifies the settings and the tables' versions."""
    content: str
    """Identifies the settings and the rows."""
    place: str
    complete: bool = False
    rows: int = 0
    sent: str = ""
    """When it was complete: ISO 8601, in UTC."""


class Records:
    """Kept for each address, so an export that is pointed somewhere new starts afresh."""

    def __init__(self, context: Context, name: str, lock: Lock | None = None) -> None:
        self._lock = lock
        project = context.project
        address = project.destinations[project.exports[name].destination].address
        self.lake = context.lake
        self.store = context.lake.store
        self.folder = f"exports/{name}/{fingerprint(address.removeprefix(f'{project.root}/'))[:16]}"

    def read(self, name: str) -> Any:
        try:
            return json.loads(self.store.read_bytes(f"{self.folder}/{name}.json"))
        except FileNotFoundError:
            return None

    def write(self, name: str, value: Any) -> None:
        if self._lock:
            self._lock.confirm()  # A note comes before or after everything that is sent.
        self.store.write_bytes(f"{self.folder}/{name}.json", json.dumps(value).encode())

    def paths(self, folder: str) -> list[str]:
        return [entry.path for entry in self.store.walk(f"{self.folder}/{folder}")]

    def forget_receipts(self) -> None:
        self.store.delete(self.paths("receipts"))

    def delivery(self, day: date) -> Delivery | None:
        found = self.read(f"days/{day}")
        return Delivery(**found) if found else None

    def save(self, day: date, delivery: Delivery) -> None:
        self.write(f"days/{day}", asdict(delivery))


def record_folders(store: Store) -> list[str]:
    """The folder of each export's records for each address, past and present."""
    return sorted(address.path for export in store.list("exports") for address in store.list(export.path))


@contextmanager
def sole_records(context: Context, name: str) -> Iterator[Records]:
    """An export's records, for one run at a time: two would mix their parts, or send every row twice."""
    with locked(context.lake.store, f"export.{name}", f"sending the export `{name}`") as lock:
        yield Records(context, name, lock)
