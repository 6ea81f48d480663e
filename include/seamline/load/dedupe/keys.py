"""Finds the keys that occur more than once, by their hashes and in bounded memory."""

import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

Hashes = npt.NDArray[np.uint64]
Mask = npt.NDArray[np.bool_]

_SLOTS_A_KEY = 64
_MOST_SLOTS = 1 << 26
_HASHES_SORTED_AT_ONCE = 1 << 23
_CHUNK_BYTES = 8 << 20


def hash_keys(rows: pl.DataFrame, key: Sequence[str]) -> Hashes:
    return rows.select(key).hash_rows().to_numpy()


class KeyFilter:
    """A Bloom filter with one hash: it passes every key that was added, and a few others."""

    def __init__(self, expected: int) -> None:
        self._slots = np.zeros(min(1 << (_SLOTS_A_KEY * expected).bit_length(), _MOST_SLOTS), np.bool_)

    def add(self, hashes: Hashes) -> None:
        self._slots[self._slot(hashes)] = True

    def may_hold(self, hashes: Hashes) -> Mask:
        return self._slots[self._slot(hashes)]

    def _slot(self, hashes: Hashes) -> npt.NDArray[np.int64]:
        return hashes.view(np.int64) & (len(self._slots) - 1)


class HashFile:
    """The key hashes of any number of rows, kept in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - see close
        self._count = 0

    def close(self) -> None:
        self._file.close()

    def add(self, hashes: Hashes) -> None:
        self._file.write(np.ascontiguousarray(hashes).data)
        self._count += len(hashes)

    def repeated(self) -> tuple[KeyFilter, int]:
        """The keys that occur more than once, and how many rows repeat an earlier one."""
        passes = self._count // _HASHES_SORTED_AT_ONCE + 1
        again = self._repeats(0, passes)
        # With at least a slot for each row, it passes no more rows by mistake than it rightly holds.
        keys, repeats = KeyFilter(max(len(again) * passes, self._count // _SLOTS_A_KEY)), 0
        for turn in range(passes):
            again = self._repeats(turn, passes) if turn else again
            keys.add(again)
            repeats += len(again)
        return keys, repeats

    def _repeats(self, turn: int, passes: int) -> Hashes:
        """The hashes that equal an earlier one, in the share of them that this pass sorts."""
        share = [chunk if passes == 1 else chunk[bucket_of(chunk, passes) == turn] for chunk in self._chunks()]
        hashes = np.concatenate([np.empty(0, np.uint64), *share])
        del share
        hashes.sort()
        again: Hashes = hashes[1:][hashes[1:] == hashes[:-1]]
        return again

    def _chunks(self) -> Iterator[Hashes]:
        self._file.seek(0)
        for _ in range(0, self._count * np.uint64().nbytes, _CHUNK_BYTES):
            yield np.frombuffer(self._file.read(_CHUNK_BYTES), np.uint64)


def bucket_of(hashes: Hashes, buckets: int) -> Hashes:
    """A bucket for each hash, from the bits that KeyFilter does not use."""
    return (hashes >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)
