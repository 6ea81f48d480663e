"""What runs record beside the tables: how each step ended, which alerts were sent, and which changes are held."""

import json
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, date, datetime, timedelta

from seamline.errors import OnHoldError
from seamline.stores import Store

_ALERTS = "alerts"
# Longer than the time between two alerts of a key's expiry.
_ALERTS_KEPT = timedelta(days=60)


@dataclass(frozen=True)
class StepRecord:
    """How the latest attempt at a step ended."""

    step: str
    succeeded: bool
    finished: str
    """ISO 8601, in UTC."""
    seconds: float
    summary: str
    counts: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    remedy: str = ""
    """What to do about a failure. The summary ends with it too."""
    is_on_hold: bool = False


class Runs:
    """The record of each step on each day."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def write(self, day: date, record: StepRecord) -> None:
        self._store.write_bytes(f"runs/{day}/{record.step}.json", json.dumps(asdict(record)).encode())

    def read(self, day: date, step: str) -> StepRecord | None:
        try:
            return StepRecord(**json.loads(self._store.read_bytes(f"runs/{day}/{step}.json")))
        except FileNotFoundError:
            return None


def claim_alert(store: Store, name: str) -> bool:
    """Record an alert as sent, and return whether the caller is the first to do so."""
    try:
        store.write_bytes(f"{_ALERTS}/{name}", b"", exclusive=True)
    except FileExistsError:
        return False
    return True


def release_alerts(store: Store, names: list[str]) -> None:
    """Give up the claims to alerts that could not be sent, so that a later task sends them."""
    store.delete([f"{_ALERTS}/{name}" for name in names])


def delete_old_alerts(store: Store) -> int:
    """Delete the old claims, and return how many they were."""
    before = datetime.now(UTC) - _ALERTS_KEPT
    old = [entry.path for entry in store.walk(_ALERTS) if entry.modified and entry.modified < before]
    store.delete(old)
    return len(old)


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
    """The changes that wait for someone to accept them, at most one for each table."""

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
