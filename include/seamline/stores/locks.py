"""Locks for work that no commit can make atomic. A run that is killed never leaves one for a person to remove."""

import os
import random
import re
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

from seamline.errors import SeamlineError, TransientError
from seamline.stores.base import Store
from seamline.stores.folder import FolderStore

LEASE_SECONDS = 60.0
"""How long a claim in a bucket counts without being renewed."""
_RENEWALS_PER_LEASE = 6
_LEASES_OF_PATIENCE = 2


class Lock:
    """A lock that is held."""

    def confirm(self) -> None:
        """Raise if a rival may have taken over, as only in a bucket it can. Call it before each guarded write."""


@contextmanager
def locked(store: Store, name: str, doing: str) -> Iterator[Lock]:
    """Wait a while for the lock `name`. `doing` completes `another run is`, such as `sending this export`."""
    if isinstance(store, FolderStore):
        with store.lock_file(f"locks/{name}") as take:
            _wait_for(take, doing)
            yield Lock()
    else:
        with closing(_Lease(store, f"locks/{name}")) as lease:
            _wait_for(lease.take, doing)
            yield lease


def _wait_for(take: Callable[[], bool], doing: str) -> None:
    deadline, pause = time.monotonic() + _LEASES_OF_PATIENCE * LEASE_SECONDS, 0.05
    while not take():
        if time.monotonic() > deadline:
            raise TransientError(f"another run is {doing}", "Run again once it has finished.")
        time.sleep(random.uniform(0, pause))
        pause = min(2 * pause, LEASE_SECONDS / 20)


class _Lease(Lock):
    """A lock in a bucket. Each run writes a claim and then lists all claims, so at most one finds itself alone.

    A claim lapses when it has been seen unchanged for LEASE_SECONDS, so no two machines' clocks are compared.
    """

    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, folder
        self._claim = f"{folder}/{_machine()}_{os.getpid()}_{secrets.token_hex(8)}"
        self._first_seen: dict[tuple[str, str], float] = {}
        self._renewed = 0.0
        self._released = Event()
        self._renewing = Thread(target=self._keep_renewing, name="lease", daemon=True)

    def take(self) -> bool:
        if self._has_rivals():
            return False
        self._renew()
        if self._has_rivals():
            self._store.delete([self._claim])
            return False
        self._renewing.start()
        return True

    def confirm(self) -> None:
        if time.monotonic() - self._renewed > LEASE_SECONDS:
            raise TransientError("this run lost its lock, which it could not renew in the lake", "Run again.")

    def close(self) -> None:
        self._released.set()
        if self._renewing.is_alive():
            self._renewing.join()
        with suppress(SeamlineError):  # Then it lapses.
            self._store.delete([self._claim])

    def _has_rivals(self) -> bool:
        now = time.monotonic()
        claims = {each.path: each.version for each in self._store.list(self._folder) if each.path != self._claim}
        lapsed = [
            path
            for path, version in claims.items()
            if now - self._first_seen.setdefault((path, version), time.monotonic()) > LEASE_SECONDS or _is_dead(path)
        ]
        self._store.delete(lapsed)
        return len(lapsed) < len(claims)

    def _renew(self) -> None:
        started = time.monotonic()
        self._store.write_bytes(self._claim, secrets.token_hex(8).encode())
        if self._renewing.is_alive():
            self.confirm()  # A lease that has lapsed stays lost.
        self._renewed = started

    def _keep_renewing(self) -> None:
        while not self._released.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
            with suppress(SeamlineError):
                self.confirm()
                self._renew()


def _machine() -> str:
    """A name for the space of process ids that this process is in. Containers on one host each have their own."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}-{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        import psutil

        return f"{socket.gethostname()}-{psutil.boot_time():.0f}"


def _is_dead(claim: str) -> bool:
    """Whether the claim was made on this machine, by a process that has ended."""
    import psutil

    ours = re.search(rf"/{re.escape(_machine())}_(\d+)_\w+$", claim)
    return ours is not None and not psutil.pid_exists(int(ours[1]))
