"""Finds what is wrong with a lake, and changes nothing."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from seamline.context import Context
from seamline.errors import DataError, TransientError
from seamline.lake import Lake, Part, Table
from seamline.lake.catalog import catalogued_tables
from seamline.lake.encrypted_rows import ENCRYPTED_SUFFIX, read_encrypted
from seamline.lake.erasures import RECEIPTS, Suppression, check_erasures, read_note
from seamline.lake.ledger import Arrival, Ledger
from seamline.lake.parts import RESTORE, DamageError, check_part, damaged
from seamline.lake.renames import Renames
from seamline.stores import Store

_OTHER_AREAS = ("exports", "holds", "inbox", "runs", RECEIPTS)


def check_table(context: Context, name: str, *, thoroughly: bool = False) -> Table:
    """The table, if its log, its state and its parts are whole."""
    table = context.lake.table(name)
    _ = table.state
    if name in context.project.feeds:
        Ledger.of(table)
    table.check_parts(thoroughly=thoroughly)
    return table


def require_whole(context: Context, *, writing: bool = True, dropped_too: bool = False) -> None:
    """Stop at damage to the erasure hashes or to a table of the project, before a command changes anything.

    `dropped_too` also covers the tables that have left the project.
    """
    from seamline.sql.lineage import Lineage

    lake = context.lake
    Renames.of(lake.store).require_finished()
    Suppression.of(lake)
    names = all_tables(lake) if dropped_too else sorted(Lineage(context.project).names.values())
    tables = [check_table(context, name) for name in names]
    for table in tables:
        _require_history(table)
    if writing:
        lake.upgrade()
        check_erasures(lake)
        for table in tables:
            table.catalogued()


def _require_history(table: Table) -> None:
    """Raise if a feed has lost any history. Its checksums are checked when it is read."""
    if Ledger.is_kept_by(table):
        present = {entry.path for area in ("history", "rejects") for entry in table.store.walk(f"{area}/{table.name}")}
        for part in (part for load in Ledger.of(table).loads.values() for part in load.parts):
            if part.path not in present:
                raise table.missing(part.path)


def all_tables(lake: Lake) -> list[str]:
    """The name of every table that the lake has any trace of."""
    folders = (entry.path for area in ("tables", "state") for entry in lake.store.list(area) if entry.is_folder)
    return sorted(catalogued_tables(lake.store).union(folder.rpartition("/")[2] for folder in folders))


def problems(context: Context) -> Iterator[DataError]:
    """All that is wrong with the lake. It reads every file that counts."""
    lake, store = context.lake, context.lake.store
    yield from _failure(partial(Suppression.of, lake))
    for name in all_tables(lake):
        yield from _failure(partial(check_table, context, name, thoroughly=True))
        with suppress(DamageError):  # It has just been reported.
            yield from history_problems(lake.table(name))
            yield from _landed_problems(lake.table(name))
    with suppress(DamageError):
        yield from _stitch_problems(lake.table("identities"))
    for path in [entry.path for area in _OTHER_AREAS for entry in store.walk(area)]:
        with suppress(FileNotFoundError, TransientError):  # A run beside this one has deleted it.
            yield from _failure(partial(_check_file, lake, path))


def history_problems(table: Table) -> Iterator[DataError]:
    if Ledger.is_kept_by(table):
        for load in Ledger.of(table).loads.values():
            for part in load.parts:
                yield from _failure(partial(check_history, table, part))


def check_history(table: Table, part: Part) -> None:
    if not (entry := table.store.stat(part.path)):
        raise table.missing(part.path)
    check_part(table.store, part, entry, thoroughly=True)


def has_landed_copy(store: Store, arrival: Arrival) -> bool:
    """Whether the lake has the file as it was received."""
    from seamline.sources.landing import copy_hashing

    with suppress(FileNotFoundError), store.open(arrival.landed) as file:
        return copy_hashing(file, None)[0] == arrival.digest
    return False


def _landed_problems(table: Table) -> Iterator[DataError]:
    """The landed files that have changed. Retention and erasure delete them, so a missing one is no damage."""
    if Ledger.is_kept_by(table):
        for arrival in {each.arrival.landed: each.arrival for each in Ledger.of(table).deliveries}.values():
            if not has_landed_copy(table.store, arrival) and table.store.stat(arrival.landed):
                cause = f"the landed copy of a file of {arrival.day} is damaged"
                yield DataError(cause, RESTORE, file=table.store.uri(arrival.landed.rpartition("/")[0]))


def _stitch_problems(identities: Table) -> Iterator[DataError]:
    from seamline.stitch.checksums import damaged_files

    for path in damaged_files(identities):
        file = identities.store.uri(f"{identities.state_folder}/{path}")
        yield DataError("this file of Stitch's is missing or damaged", "The next run stitches again.", file=file)


def _check_file(lake: Lake, path: str) -> None:
    from cryptography.exceptions import InvalidTag

    try:
        if path.endswith(".parquet"):
            check_part(lake.store, Part(path, 0), thoroughly=True)
        elif path.endswith(ENCRYPTED_SUFFIX):
            read_encrypted(lake, path)
        elif path.endswith(".json"):
            json.loads(read_note(lake.store, path))
    except (ValueError, InvalidTag):
        raise damaged(lake.store, path) from None


def _failure(check: Callable[[], object]) -> Iterator[DataError]:
    try:
        check()
    except DamageError as error:
        yield error
