"""Holds: mass changes that wait for someone to accept them, and the rule for what counts as one."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from seamline.errors import OnHoldError
from seamline.stores import Store

SMALLEST_GUARDED = 100


class HeldError(OnHoldError):
    """A change is waiting for someone to accept it."""


def loses_too_much(before: int, lost: int) -> bool:
    """The rule for tables, columns and audiences: over a third of 100 or more."""
    return before >= SMALLEST_GUARDED and 3 * lost > before


def difference(added: int, changed: int, removed: int) -> str:
    return f"{added:,} added, {changed:,} changed, {removed:,} removed"


@dataclass(frozen=True)
class Hold:
    table: str
    """A table's name, or the id of an export's step."""
    change: str
    """Identifies the change, so that accepting it accepts no other. Empty if there is nothing to accept."""
    reason: str
    accepted: bool = False
    day: str = ""
    """For a feed, the day of the run whose files are held."""

    @property
    def name(self) -> str:
        """The table's or the export's."""
        return self.table.removeprefix("export.")

    @property
    def is_export(self) -> bool:
        return self.name != self.table


class Holds:
    """The changes that wait for someone to accept them: one for each table or export, or for each day of a feed."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def require_acceptance(self, table: str, change: str, reason: str, day: str = "") -> None:
        """Return if this very change was accepted; otherwise record the hold and raise."""
        same = [hold for hold in self.on(table) if hold.change == change]
        if any(hold.accepted for hold in same):
            return
        self.remove([hold for hold in same if hold.day != day])
        self.save(hold := Hold(table, change, reason, day=day))
        remedy = f"If that is right, run `seamline accept {hold.name}` and run again."
        raise HeldError(f"{reason}, so it is held", remedy)

    def block(self, table: str, reason: str) -> None:
        """Hold a table that could not be made at all, so that what depends on it waits."""
        self.save(Hold(table, "", reason))

    def waiting(self) -> list[Hold]:
        return [hold for hold in self.all() if not hold.accepted]

    def on(self, table: str) -> list[Hold]:
        return [hold for hold in self.all() if hold.table == table]

    def is_accepted(self, table: str) -> bool:
        return any(hold.accepted for hold in self.on(table))

    def accept(self, hold: Hold) -> None:
        self.save(replace(hold, accepted=True))

    def clear(self, table: str) -> None:
        """Forget a table's holds once the change, or one that replaces it, is published."""
        self.remove(self.on(table))

    def remove(self, holds: Iterable[Hold]) -> None:
        self._store.delete([self.path_of(hold) for hold in holds])

    def all(self) -> list[Hold]:
        """Every hold, including those that are accepted and not yet published."""
        holds = []
        for path in sorted(entry.path for entry in self._store.list("holds") if entry.path.endswith(".json")):
            with suppress(FileNotFoundError):  # Another step has just cleared it.
                holds.append(Hold(**json.loads(self._store.read_bytes(path))))
        return holds

    @staticmethod
    def path_of(hold: Hold) -> str:
        return f"holds/{'.'.join(filter(None, (hold.table, hold.day)))}.json"

    def save(self, hold: Hold) -> None:
        self._store.write_bytes(self.path_of(hold), json.dumps(asdict(hold)).encode())
