"""The catalog: what the lake last published, kept apart from it so that a loss or an edit can be told.

An entry is written after what it describes. So it may be behind, as after a kill, and is never ahead.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from seamline.stores import Store

CATALOG = "catalog"
_TABLES, _ERASURES = f"{CATALOG}/tables", f"{CATALOG}/erasures.json"


class DataFile(NamedTuple):
    """One of a table's parts."""

    rows: int
    size: int
    etag: str = ""
    """Its version in a bucket."""


@dataclass(frozen=True)
class TableEntry:
    """A version of a table, with all that is needed to write its Delta log again."""

    version: int = -1
    """The Delta version, or -1 while nothing is published."""
    stamp: str = ""
    schema: str = ""
    """As Delta's JSON."""
    files: dict[str, DataFile] = field(default_factory=dict)
    """By their paths in the table's folder."""


_JSON = TypeAdapter(TableEntry)


def entry_path(table: str) -> str:
    return f"{_TABLES}/{table}.json"


def read_entry(store: Store, table: str) -> TableEntry | None:
    """A table's entry. A lake of 0.1.0 has none, and one that is lost or damaged is written again from the log."""
    with suppress(FileNotFoundError, ValidationError):
        return _JSON.validate_json(store.read_bytes(entry_path(table)))
    return None


def write_entry(store: Store, table: str, entry: TableEntry, *, exclusive: bool = False) -> None:
    with suppress(FileExistsError):
        store.write_bytes(entry_path(table), _JSON.dump_json(entry), exclusive=exclusive)


def move_entry(store: Store, old: str, new: str) -> None:
    """Call it once a table's folders have their new name. Calling it again does no harm."""
    if entry := read_entry(store, old):
        write_entry(store, new, entry)
        store.sync()
    store.delete([entry_path(old)])


def catalogued_tables(store: Store) -> set[str]:
    names = (entry.path.removeprefix(f"{_TABLES}/") for entry in store.list(_TABLES))
    return {name.removesuffix(".json") for name in names if name.endswith(".json")}


def read_erasure_count(store: Store) -> int | None:
    """How many hashes the erasures that were made in this lake have stored."""
    with suppress(FileNotFoundError, ValueError):
        return int(store.read_bytes(_ERASURES))
    return None


def write_erasure_count(store: Store, count: int, *, exclusive: bool = False) -> None:
    with suppress(FileExistsError):
        store.write_bytes(_ERASURES, str(count).encode(), exclusive=exclusive)
