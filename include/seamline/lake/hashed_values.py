"""A set of values that keeps only their keyed hashes."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import numpy.typing as npt
import polars as pl

Hashes = npt.NDArray[np.uint64]
Mask = npt.NDArray[np.bool_]

_BLOCK = 16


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

        key = hashlib.sha256(self.secret + f"erased {kind}".encode()).digest()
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
