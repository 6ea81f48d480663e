"""Which occasions have been alerted, so that no task or run tells of one twice."""

from datetime import UTC, datetime, timedelta

from seamline.stores import Store

_FOLDER = "alerts"
# Longer than the time between two notices of a key's expiry.
_KEPT = timedelta(days=60)


def claim(store: Store, notice: str) -> bool:
    """Whether the caller is the first with this notice."""
    try:
        store.write_bytes(f"{_FOLDER}/{notice}", b"", exclusive=True)
    except FileExistsError:
        return False
    return True


def release(store: Store, notices: list[str]) -> None:
    store.delete([f"{_FOLDER}/{notice}" for notice in notices])


def sweep_notices(store: Store) -> int:
    """Delete the old ones, and return how many that was."""
    before = datetime.now(UTC) - _KEPT
    old = [entry.path for entry in store.walk(_FOLDER) if entry.modified and entry.modified < before]
    store.delete(old)
    return len(old)
