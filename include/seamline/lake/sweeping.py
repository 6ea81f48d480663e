"""Deletes what a table no longer uses: its old versions, and whatever failed runs left behind."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from seamline.lake.lake import REHEARSALS, SCRATCH, Lake
from seamline.lake.ledger import Ledger
from seamline.lake.parts import time_of
from seamline.lake.table import Table
from seamline.stores import Entry, Store
from seamline.stores.base import is_partial

SCRATCH_AREAS = (REHEARSALS, SCRATCH)


def sweep(lake: Lake, name: str, age: timedelta) -> int:
    """Delete what has been out of use for `age`, and return how many files that was.

    It is safe beside a run, even with no age: a commit comes between the listing and the deleting, so a change that
    had written any of the listed files fails, and is made again.
    """
    store, before = lake.store, datetime.now(UTC) - age
    loads = {kind: _numbered(store, f"{kind}/{name}") for kind in ("history", "rejects")}
    states = _numbered(store, f"state/{name}")
    table = lake.table(name)
    # A bucket's clock may be ahead of ours, so where no age is asked for, no time is compared.
    if not table.exists:
        files = [entry.path for entry in store.walk(table.folder) if not age or _is_older(entry, before)]
        files = [path for path in files if "/_delta_log/" not in path]
    elif age:
        files = table.unused_files(age)
    else:
        files = [entry.path for entry in store.list(table.folder) if not entry.is_folder]
    files = list(set(files) - {part.path for part in table.parts})

    folders = [f"state/{name}/{number}" for number in _replaced(states, table, before, at_once=not age)]
    # A table that is no longer a feed's has no ledger, and its history waits for `seamline prune`.
    is_feed = not table.stamp or Ledger.is_kept_by(table)
    used = _history_in_use(table) if is_feed else set()
    for kind, numbers in loads.items() if is_feed else ():
        for folder in (f"{kind}/{name}/{number}" for number in numbers if not age or time_of(number) < before):
            paths = {entry.path for entry in store.walk(folder)}
            if paths & used:
                files += paths - used
            else:
                folders.append(folder)
    store.delete(list(_stale_notes(store, name, before if age else None)))

    count = len(files) + sum(1 for folder in folders for _ in store.walk(folder))
    if table.exists and count:
        table.rearrange()
    store.delete(files)
    for folder in folders:
        store.delete_folder(folder)
    return count


def sweep_unfinished(lake: Lake, age: timedelta) -> int:
    """Delete the half-written files that killed runs leave in a folder. A bucket shows none."""
    before = datetime.now(UTC) - age
    unfinished = [each.path for each in lake.store.walk() if is_partial(each.path) and _is_older(each, before)]
    lake.store.delete(unfinished)
    return len(unfinished)


def sweep_scratch(lake: Lake, age: timedelta) -> int:
    """Delete the working files that a killed dry run, or a killed step on a cluster, has left."""
    store, before, count = lake.store, datetime.now(UTC) - age, 0
    for area in SCRATCH_AREAS:
        for folder in (f"{area}/{number}" for number in _numbered(store, area) if time_of(number) < before):
            count += sum(1 for _ in store.walk(folder))
            store.delete_folder(folder)
    return count


def _numbered(store: Store, folder: str) -> list[int]:
    names = (entry.path.rpartition("/")[2] for entry in store.list(folder) if entry.is_folder)
    return sorted(int(name) for name in names if name.isdecimal())


def _is_older(entry: Entry, moment: datetime) -> bool:
    return entry.modified is not None and entry.modified < moment


def _replaced(states: list[int], table: Table, before: datetime, *, at_once: bool) -> list[int]:
    """A state goes out of use when the next is made."""
    old = states if at_once else [number for number, following in pairwise(states) if time_of(following) < before]
    return [number for number in old if str(number) != table.stamp]


def _history_in_use(table: Table) -> set[str]:
    return {part.path for load in Ledger.of(table).loads.values() for part in load.parts}


def _stale_notes(store: Store, name: str, before: datetime | None) -> Iterator[str]:
    """A note of parsed files goes before their history does. The files are still in the inbox, to be parsed again."""
    for entry in store.list(f"staged/{name}"):
        with suppress(FileNotFoundError):
            is_note = entry.path.endswith(".json")
            if not before or (is_note and time_of(json.loads(store.read_bytes(entry.path))["id"]) < before):
                yield entry.path
