"""What the lake remembers of erased people: keyed hashes of their identifiers, and nothing that can be read back."""

import hashlib
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import polars as pl

from seamline.errors import DataError, TransientError
from seamline.lake.catalog import read_erasure_count, write_erasure_count
from seamline.lake.encrypted_rows import SEALED, sealed, unsealed
from seamline.lake.lake import Lake
from seamline.lake.parts import DamageError, fresh_name
from seamline.lake.renames import kind_as_hashed
from seamline.stores import Store

Hashes = npt.NDArray[np.uint64]
Mask = npt.NDArray[np.bool_]
_BLOCK = 16
FOLDER = "erasures"
_HASHES = f"{FOLDER}/hashes"
RECEIPTS = f"{FOLDER}/receipts"
_COPY = f"Copy `{FOLDER}/` from a backup that was taken since the last erasure"
_UNFINISHED, _FINISHED = ".unfinished", ".finished"
# Written before any hashes and never deleted, so that a listing is empty only if nobody has been erased.
_BEGUN = f"{_HASHES}/begun"
FORM = 2
"""The canonical forms that identifiers are hashed in today. Hashes cannot be made again, so earlier forms stay."""
_ARRAYS = {1: "hashes", 2: "hashes_of_form_2"}
"""The name under which a file keeps the hashes of each form."""


@dataclass(frozen=True)
class HashedValues:
    """A set of values, each of some kind, that can be asked about but not listed. It can be pickled."""

    secret: bytes = field(repr=False)
    hashes: Hashes = field(default_factory=lambda: np.empty(0, np.uint64), repr=False)
    """The values' hashes, sorted."""

    def __bool__(self) -> bool:
        return bool(len(self.hashes))

    @property
    def version(self) -> int:
        """A number that rises with each addition."""
        return len(self.hashes)

    def adding(self, kind: str, values: pl.Series) -> Self:
        return replace(self, hashes=np.union1d(self.hashes, self.hashed(kind, values.drop_nulls())))

    def without(self, kind: str, values: pl.Series) -> Self:
        held = values.filter(self.holds(kind, values))
        return replace(self, hashes=np.setdiff1d(self.hashes, self.hashed(kind, held))) if len(held) else self

    def holds(self, kind: str, values: pl.Series) -> Mask:
        """Whether each value is in the set. A null never is."""
        found = np.zeros(len(values), np.bool_)
        if self and values.count():
            hashes = self.hashed(kind, values.drop_nulls())
            likely = np.flatnonzero(self._slots[self._slot(hashes)])
            is_held = self.hashes.take(np.searchsorted(self.hashes, hashes[likely]), mode="clip") == hashes[likely]
            found[values.is_not_null().arg_true().to_numpy()[likely[is_held]]] = True
        return found

    @cached_property
    def _slots(self) -> Mask:
        """A bitmap of the hashes' low bits, which rules out most values without a search."""
        slots = np.zeros(1 << (8 * len(self.hashes)).bit_length(), np.bool_)
        slots[self._slot(self.hashes)] = True
        return slots

    def _slot(self, hashes: Hashes) -> npt.NDArray[np.int64]:
        return hashes.view(np.int64) & ((1 << (8 * len(self.hashes)).bit_length()) - 1)

    def hashed(self, kind: str, values: pl.Series) -> Hashes:
        """AES CBC-MAC of each value's length and bytes. Unlike an HMAC, it can be taken of a whole column at once."""
        import pyarrow.compute as pc
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        key = hashlib.sha256(self.secret + f"erased {kind_as_hashed(self.secret, kind)}".encode()).digest()
        cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()

        def encrypted(blocks: Hashes) -> Hashes:
            return np.frombuffer(cipher.update(blocks.tobytes()), "<u8").reshape(-1, 2)

        texts = values.cast(pl.String).to_arrow(compat_level=pl.CompatLevel.oldest())
        lengths = pc.binary_length(texts).to_numpy()
        widths, hashes = lengths // _BLOCK + 1, np.empty(len(texts), np.uint64)
        for width in np.flatnonzero(np.bincount(widths)).tolist():
            rows = np.flatnonzero(widths == width)
            padded = pc.ascii_rpad(texts.take(rows), width * _BLOCK).buffers()[2]
            state = encrypted(np.repeat(lengths[rows].astype("<u8"), 2))
            for blocks in np.frombuffer(padded, "<u8", len(rows) * width * 2).reshape(-1, width, 2).swapaxes(0, 1):
                state = encrypted(state ^ blocks)
            hashes[rows] = state[:, 0]
        return hashes


@dataclass(frozen=True)
class Suppression(HashedValues):
    """The suppression list: what identified the people who are erased."""

    forms: frozenset[int] = frozenset({FORM})
    """The forms that its hashes have."""

    @classmethod
    def of(cls, lake: Lake) -> Self:
        """The lake's list. Raises DamageError if it has lost any hashes."""
        store = lake.store
        count = read_erasure_count(store)
        has_receipts = not count and any(store.list(RECEIPTS))
        by_form = _stored(store)
        found = cls(lake.secret, _union(list(by_form.values())), frozenset(by_form))
        if found.version < (count or 0) or (has_receipts and not by_form):
            raise _lost_hashes(store, _HASHES, "hashes of erased people are missing")
        if found.version < lake.erased_before:
            raise DamageError(
                "the lake lacks erasures that this project has made, as a backup from before them does",
                f"{_COPY}, and the next run erases those people again. If there is none, run `seamline adopt-lake` "
                "and repeat `seamline forget` for each of them before any run.",
                file=store.uri(),
            )
        return found


def check_erasures(lake: Lake) -> None:
    """Raise if any hashes are lost, and record how many there are so that a later loss shows."""
    count = Suppression.of(lake).version
    if read_erasure_count(lake.store) is None:
        write_erasure_count(lake.store, count, exclusive=True)
    lake.remember(count)


def has_copied_erasures(lake: Lake) -> bool:
    """Whether it has hashes of people whom it never erased, as when a newer `erasures/` is put in a restored lake."""
    if unfinished_erasures(lake.store):
        return False
    stored, count = Suppression.of(lake).version, read_erasure_count(lake.store)
    return count is not None and stored > count and not unfinished_erasures(lake.store)


def _lost_hashes(store: Store, path: str, cause: str) -> DamageError:
    remedy = f"{_COPY} in place of this one, or restore the whole lake from a backup."
    return DamageError(f"{cause}, so they could load again", remedy, file=store.uri(path))


def anybody_is_erased(store: Store) -> bool:
    return bool(_paths(store))


def write_note(store: Store, path: str, content: bytes) -> None:
    """Write a note that lists files. Once anyone is erased it is encrypted, since a file may be named after them."""
    store.write_bytes(path, sealed(Lake(store), content.decode()).encode() if anybody_is_erased(store) else content)


def read_note(store: Store, path: str) -> bytes:
    content = store.read_bytes(path)
    return unsealed(Lake(store), content.decode()).encode() if content.startswith(SEALED.encode()) else content


@contextmanager
def beside_erasures(store: Store) -> Iterator[None]:
    """Make a failure transient if an erasure ran meanwhile, since that deletes files which a step may be reading."""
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
    """Record an erasure, in one write. From then on loads keep these people out, and any run can finish it."""
    _write(store, f"{_HASHES}/{name}{_UNFINISHED}", {FORM: suppression.hashes}, draft)
    _count(store)


def unfinished_erasures(store: Store) -> dict[str, str]:
    """The draft of each one's receipt, by its name."""
    drafts = {}
    for entry in store.list(_HASHES):
        if entry.path.endswith(_UNFINISHED):
            with suppress(FileNotFoundError):
                name = entry.path.removeprefix(f"{_HASHES}/").removesuffix(_UNFINISHED)
                drafts[name] = _read(store, entry.path)["draft"].item()
    return drafts


def rewrite_draft(store: Store, name: str, draft: str) -> None:
    path = f"{_HASHES}/{name}{_UNFINISHED}"
    _write(store, path, _merged(store, [path]), draft, exclusive=False)


def end_erasures(store: Store, names: list[str]) -> None:
    """Merge their hashes with the earlier ones, so that a load reads one file however many erasures there were."""
    _count(store)
    paths = [path for path in _paths(store) if path.endswith(_FINISHED)]
    paths += [f"{_HASHES}/{name}{_UNFINISHED}" for name in names]
    _write(store, f"{_HASHES}/{fresh_name()}{_FINISHED}", _merged(store, paths), "")
    store.delete(paths)


def _paths(store: Store) -> list[str]:
    if paths := {entry.path for entry in store.list(_HASHES)}:
        # One listing can miss both a merged file and those deleted after it. The next then has the merged one.
        paths.update(entry.path for entry in store.list(_HASHES))
    return sorted(path for path in paths if path.endswith((_UNFINISHED, _FINISHED)))


def _count(store: Store) -> None:
    stored = len(_union(list(_stored(store).values())))
    write_erasure_count(store, max(stored, read_erasure_count(store) or 0))
    store.sync()


def _stored(store: Store) -> dict[int, Hashes]:
    """All the lake's hashes, by their form."""
    while True:
        with suppress(FileNotFoundError):  # It has been merged since it was listed.
            return _merged(store, _paths(store))


def _read(store: Store, path: str) -> dict[str, Any]:
    """A file's arrays. It is a zip archive, so each has a checksum."""
    content = io.BytesIO(store.read_bytes(path))
    try:
        if not zipfile.ZipFile(content).testzip():
            content.seek(0)
            return dict(np.load(content))
    except (zipfile.BadZipFile, EOFError, ValueError, NotImplementedError, RuntimeError, OSError):
        pass
    raise _lost_hashes(store, path, "this file of erased people's hashes is damaged")


def _merged(store: Store, paths: list[str]) -> dict[int, Hashes]:
    """The hashes in these files, by their form."""
    files = [_read(store, path) for path in paths]
    by_form = {form: [file[name] for file in files if name in file] for form, name in _ARRAYS.items()}
    return {form: _union(sets) for form, sets in by_form.items() if sets}


def _union(sets: list[Hashes]) -> Hashes:
    return sets[0] if len(sets) == 1 else np.unique(np.concatenate([np.empty(0, np.uint64), *sets]))


def _write(store: Store, path: str, by_form: dict[int, Hashes], draft: str, *, exclusive: bool = True) -> None:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, draft=draft, **{_ARRAYS[form]: each for form, each in by_form.items()})
    with suppress(FileExistsError):
        store.write_bytes(_BEGUN, b"", exclusive=True)
    store.write_bytes(path, content.getvalue(), exclusive=exclusive)
    store.sync()
