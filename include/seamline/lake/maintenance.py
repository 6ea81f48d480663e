"""Keeps the lake small: joins small files, and deletes old versions and whatever failed runs left behind."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from seamline.lake.erasures import read_note
from seamline.lake.lake import REHEARSALS, SCRATCH, Lake
from seamline.lake.ledger import Ledger
from seamline.lake.parts import PartWriter, read_part, time_of
from seamline.lake.table import Table
from seamline.stores import Entry, Store
from seamline.stores.base import is_partial

SCRATCH_AREAS = (REHEARSALS, SCRATCH)
_SMALL_ROWS = 100_000
_WORTH_JOINING = 8


def compact(table: Table) -> int:
    """Join a table's small files, and return how many they were. The stamp stays, so no later step runs again."""
    small = [part for part in table.parts if part.rows < _SMALL_ROWS]
    if len(small) < _WORTH_JOINING:
        return 0
    with PartWriter(table.store, table.folder, table.schema) as writer:
        for part in small:
            for batch in read_part(table.store, part):
                writer.write(batch)
    table.rearrange(small, writer.parts)
    return len(small)


def vacuum(lake: Lake, name: str, age: timedelta) -> int:
    """Delete the files of a table that have been out of use for `age`, and return how many files that was.

    It is safe beside a run, even with no age: a commit comes between the listing and the deleting, so a change that
    had written any of the listed files fails, and is made again.
    """
    store, before = lake.store, datetime.now(UTC) - age
    loads = [
        f"{kind}/{name}/{number}"
        for kind in ("history", "rejects")
        for number in _numbered(store, f"{kind}/{name}")
        if not age or time_of(number) < before
    ]
    states = _numbered(store, f"state/{name}")
    table = lake.table(name)
    files = list(_old_data_files(table, age, before) - {part.path for part in table.parts})
    folders = [f"state/{name}/{number}" for number in _replaced(states, table, before, at_once=not age)]
    # A table that is no longer a feed's has no ledger, and its history waits for `seamline prune`.
    if not table.stamp or Ledger.is_kept_by(table):
        used = {part.path for load in Ledger.of(table).loads.values() for part in load.parts}
        for folder in loads:
            paths = {entry.path for entry in store.walk(folder)}
            if paths & used:
                files += paths - used
            else:
                folders.append(folder)
    if age and not table.exists:  # No commit can stop a first load, whose ids look old if its clock is behind.
        folders = [each for each in folders if all(_is_older(entry, before) for entry in store.walk(each))]
    store.delete(list(_stale_notes(store, name, before if age else None)))

    count = len(files) + sum(1 for folder in folders for _ in store.walk(folder))
    if table.exists and count:
        table.rearrange()
    store.delete(files)
    for folder in folders:
        store.delete_folder(folder)
    return count


def delete_unfinished(lake: Lake, age: timedelta) -> int:
    """Delete the half-written files that killed runs leave in a folder. A bucket shows none."""
    before = datetime.now(UTC) - age
    unfinished = [each.path for each in lake.store.walk() if is_partial(each.path) and _is_older(each, before)]
    lake.store.delete(unfinished)
    return len(unfinished)


def delete_scratch(lake: Lake, age: timedelta) -> int:
    """Delete the working files that a killed dry run, or a killed step on a cluster, has left."""
    store, before, count = lake.store, datetime.now(UTC) - age, 0
    for area in SCRATCH_AREAS:
        for folder in (f"{area}/{number}" for number in _numbered(store, area) if time_of(number) < before):
            count += sum(1 for _ in store.walk(folder))
            store.delete_folder(folder)
    return count


def _old_data_files(table: Table, age: timedelta, before: datetime) -> set[str]:
    """The Parquet files that are old enough to go, unless the table still uses them."""
    # A bucket's clock may be ahead of ours, so where no age is asked for, no time is compared.
    if not table.exists:
        old = (entry.path for entry in table.store.walk(table.folder) if not age or _is_older(entry, before))
        return {path for path in old if "/_delta_log/" not in path}
    if age:
        return set(table.unused_files(age))
    return {entry.path for entry in table.store.list(table.folder) if not entry.is_folder}


def _numbered(store: Store, folder: str) -> list[int]:
    names = (entry.path.rpartition("/")[2] for entry in store.list(folder) if entry.is_folder)
    return sorted(int(name) for name in names if name.isdecimal())


def _is_older(entry: Entry, moment: datetime) -> bool:
    return entry.modified is not None and entry.modified < moment


def _replaced(states: list[int], table: Table, before: datetime, *, at_once: bool) -> list[int]:
    """The states that were out of use by `before`. A state goes out of use when the next is made."""
    old = states if at_once else [number for number, following in pairwise(states) if time_of(following) < before]
    return [number for number in old if str(number) != table.stamp]


def _stale_notes(store: Store, name: str, before: datetime | None) -> Iterator[str]:
    """The old notes in `staged/`, which must go before the history they name. Their files are then parsed again."""
    for entry in store.list(f"staged/{name}"):
        with suppress(FileNotFoundError):
            is_note = entry.path.endswith(".json")
            if not before or (is_note and time_of(json.loads(read_note(store, entry.path))["id"]) < before):
                yield entry.path
