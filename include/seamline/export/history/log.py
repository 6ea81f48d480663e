"""What an export has delivered, as the lake records it. Nothing is inferred from the destination's contents."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

from seamline.context import Context
from seamline.destinations.sending import fingerprint
from seamline.stores import Store
from seamline.stores.locks import Lock, locked


@dataclass(frozen=True)
class Attempt:
    """The latest attempt to deliver one day."""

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


class ExportLog:
    """An export's notes in the lake. Each address has its own, so an export that is pointed elsewhere starts afresh."""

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
            self._lock.confirm()  # Every send is noted, so a run that has lost its lock stops here.
        self.store.write_bytes(f"{self.folder}/{name}.json", json.dumps(value).encode())

    def paths(self, folder: str) -> list[str]:
        return [entry.path for entry in self.store.walk(f"{self.folder}/{folder}")]

    def names(self, folder: str) -> list[str]:
        return [path.rpartition("/")[2].removesuffix(".json") for path in self.paths(folder) if path.endswith(".json")]

    def sync(self) -> None:
        self.store.sync()

    def forget_receipts(self) -> None:
        self.store.delete(self.paths("receipts"))

    def attempt(self, day: date) -> Attempt | None:
        found = self.read(f"days/{day}")
        return Attempt(**found) if found else None

    def save(self, day: date, attempt: Attempt) -> None:
        self.write(f"days/{day}", asdict(attempt))


def log_folders(store: Store) -> list[str]:
    """The folder of each export's log for each address, past and present."""
    return sorted(address.path for export in store.list("exports") for address in store.list(export.path))


@contextmanager
def locked_log(context: Context, name: str) -> Iterator[ExportLog]:
    """An export's log, for one run at a time: two would mix their parts, or send every row twice."""
    with locked(context.lake.store, f"export.{name}", f"sending the export `{name}`") as lock:
        yield ExportLog(context, name, lock)
