"""Checksums of the files that a run leaves in its state folder, by which the next run notices damage."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import xxhash

from seamline.lake import Table
from seamline.stores import Entry, Store
from seamline.stores.folder import FolderStore

_BLOCK = 1 << 20
_THREADS = 4
Checksum = tuple[int, str]
"""A file's size and, if it was read, a hash of its bytes."""


def checksums_of(store: Store, folder: str, names: Sequence[str]) -> dict[str, Checksum]:
    """By its path in the folder, the checksum of each of these files and of each file in these subfolders."""
    own = [entry for entry in store.list(folder) if entry.path.removeprefix(f"{folder}/") in names]
    files = [file for entry in own for file in (store.walk(entry.path) if entry.is_folder else [entry])]
    with ThreadPoolExecutor(_THREADS) as pool:
        found = list(pool.map(partial(_checksum, store), files))
    return {file.path.removeprefix(f"{folder}/"): checksum for file, checksum in zip(files, found, strict=True)}


def damaged_files(identities: Table) -> list[str]:
    """The paths, in its state folder, of the files that are missing or are not as the last run wrote them."""
    if not identities.stamp:
        return []
    store, folder = identities.store, identities.state_folder
    if (written := identities.state.get("checksums")) is None:  # Version 0.1.0 kept none.
        files = (entry for entry in store.walk(folder) if not entry.size and "." in entry.path)
        return [entry.path.removeprefix(f"{folder}/") for entry in files]
    found = checksums_of(store, folder, [path.partition("/")[0] for path in written])
    return sorted(path for path in written if not _agree(found.get(path), written[path]))


def _agree(found: Checksum | None, written: Checksum) -> bool:
    # A lake that has moved between a folder and a bucket has a hash on one side only.
    return found is not None and found[0] == written[0] and (found[1] == written[1] or not (found[1] and written[1]))


def _checksum(store: Store, entry: Entry) -> Checksum:
    # A bucket guards its own bytes, so a large file there is not downloaded only to be checked.
    if entry.size > _BLOCK and not isinstance(store, FolderStore):
        return entry.size, ""
    checksum = xxhash.xxh3_64()
    try:
        with store.open(entry.path) as file:
            while block := file.read(_BLOCK):
                checksum.update(block)
    except FileNotFoundError:  # Another run has published since it was listed.
        return 0, ""
    return entry.size, checksum.hexdigest()
