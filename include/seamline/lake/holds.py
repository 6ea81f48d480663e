"""Changes that look like accidents wait here until someone accepts them."""

import json
from dataclasses import asdict, dataclass, replace

from seamline.errors import OnHoldError
from seamline.stores import Store


class HeldError(OnHoldError):
    """A change is waiting for someone to accept it."""


@dataclass(frozen=True)
class Hold:
    table: str
    change: str
    """Identifies the change, so that accepting it accepts no other. Empty if there is nothing to accept."""
    reason: str
    accepted: bool = False


class Holds:
    def __init__(self, store: Store) -> None:
        self._store = store

    def require_acceptance(self, table: str, change: str, reason: str) -> None:
        """Return if this very change was accepted; otherwise record the hold and raise."""
        if any(hold.accepted and (hold.table, hold.change) == (table, change) for hold in self.all()):
            return
        self._save(Hold(table, change, reason))
        raise HeldError(f"{reason}, so it is held", f"If that is right, run `seamline accept {table}` and run again.")

    def block(self, table: str, reason: str) -> None:
        """Hold a table that could not be made at all, so that what depends on it waits."""
        self._save(Hold(table, "", reason))

    def waiting(self) -> list[Hold]:
        return [hold for hold in self.all() if not hold.accepted]

    def is_accepted(self, table: str) -> bool:
        return any(hold.accepted and hold.table == table for hold in self.all())

    def accept(self, hold: Hold) -> None:
        self._save(replace(hold, accepted=True))

    def clear(self, table: str) -> None:
        """Forget a table's hold once the change, or one that replaces it, is published."""
        self._store.delete([f"holds/{table}.json"])

    def all(self) -> list[Hold]:
        """Every hold, including those that are accepted and not yet published."""
        paths = sorted(entry.path for entry in self._store.list("holds") if entry.path.endswith(".json"))
        return [Hold(**json.loads(self._store.read_bytes(path))) for path in paths]

    def _save(self, hold: Hold) -> None:
        self._store.write_bytes(f"holds/{hold.table}.json", json.dumps(asdict(hold)).encode())
