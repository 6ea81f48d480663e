"""What the lake remembers of erased people: keyed hashes of their identifiers, and nothing that can be read back."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import numpy as np

from seamline.errors import DataError, TransientError
from seamline.lake.hashed_values import HashedValues, Hashes
from seamline.lake.lake import Lake
from seamline.lake.parts import fresh_name
from seamline.stores import Store

FOLDER = "erasures"
_HASHES = f"{FOLDER}/hashes"
_UNFINISHED, _FINISHED = ".unfinished", ".finished"
# Written before any hashes and never deleted, so that a listing is empty only if nobody has been erased.
_BEGUN = f"{_HASHES}/begun"


class Suppression(HashedValues):
    """What identified the people who are erased."""

    @classmethod
    def of(cls, lake: Lake) -> Self:
        while True:
            with suppress(FileNotFoundError):  # It has been merged since it was listed.
                return cls(lake.secret, _merged(lake.store, _paths(lake.store)))


def anybody_is_erased(store: Store) -> bool:
    return bool(_paths(store))


@contextmanager
def beside_erasures(store: Store) -> Iterator[None]:
    """An erasure deletes old files at once, so a step that fails while one goes by is worth another attempt."""
    before = _paths(store)
    try:
        yield
    except (DataError, FileNotFoundError):
        if _paths(store) == before:
            raise
        raise overtaken() from None


def overtaken() -> TransientError:
    return TransientError("someone was erased while this step was running", "Run again.")


def begin_erasure(store: Store, name: str, suppression: Suppression, draft: str) -> None:
    """One write records the intent. From then on loads keep these people out, and any run can finish the erasure."""
    _write(store, f"{_HASHES}/{name}{_UNFINISHED}", suppression.hashes, draft)


def unfinished_erasures(store: Store) -> dict[str, str]:
    """The draft of each one's receipt, by its name."""
    drafts = {}
    for entry in store.list(_HASHES):
        if entry.path.endswith(_UNFINISHED):
            with suppress(FileNotFoundError):
                name = entry.path.removeprefix(f"{_HASHES}/").removesuffix(_UNFINISHED)
                drafts[name] = np.load(io.BytesIO(store.read_bytes(entry.path)))["draft"].item()
    return drafts


def end_erasures(store: Store, names: list[str]) -> None:
    """Merge their hashes with the earlier ones, so that a load reads one file however many erasures there were."""
    paths = [path for path in _paths(store) if path.endswith(_FINISHED)]
    paths += [f"{_HASHES}/{name}{_UNFINISHED}" for name in names]
    _write(store, f"{_HASHES}/{fresh_name()}{_FINISHED}", _merged(store, paths), "")
    store.delete(paths)


def _paths(store: Store) -> list[str]:
    if paths := {entry.path for entry in store.list(_HASHES)}:
        # One listing can miss both a merged file and those deleted after it. The next then has the merged one.
        paths.update(entry.path for entry in store.list(_HASHES))
    return sorted(path for path in paths if path.endswith((_UNFINISHED, _FINISHED)))


def _merged(store: Store, paths: list[str]) -> Hashes:
    sets = [np.load(io.BytesIO(store.read_bytes(path)))["hashes"] for path in paths]
    return sets[0] if len(sets) == 1 else np.unique(np.concatenate([np.empty(0, np.uint64), *sets]))


def _write(store: Store, path: str, hashes: Hashes, draft: str) -> None:
    content = io.BytesIO()
    np.savez(content, hashes=hashes, draft=draft)
    with suppress(FileExistsError):
        store.write_bytes(_BEGUN, b"", exclusive=True)
    store.write_bytes(path, content.getvalue(), exclusive=True)
    store.sync()
