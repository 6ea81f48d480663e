"""Finds out early whether very compressible data will pass the limit, since unpacking is far quicker than loading."""

import io
from collections import deque

from backports import zstd

from seamline.formats.inflating import Read
from seamline.limits import Expansion

_SUSPICIOUS_RATIO = 30
_SUSPICIOUS_BYTES = 1 << 19
_STEP = 1 << 20
_MOST_HELD = 32 << 20


class LookAhead:
    """Reads on while the ratio is suspicious, and holds what it has read, packed again. `read` checks the limit."""

    def __init__(self, read: Read, expansion: Expansion) -> None:
        self._read = read
        self._expansion = expansion
        self._size = 0
        self._held: deque[bytes] = deque()
        self._piece = io.BytesIO()

    def read(self, size: int) -> bytes:
        if piece := self._piece.read(size):
            return piece
        if not self._held:
            self._read_on()
        if not self._held:
            # Small steps at first, so that suspicion comes before much has been handed on.
            return self._next(min(size, max(self._size, _STEP)))
        self._piece = io.BytesIO(zstd.decompress(self._held.popleft()))
        return self._piece.read(size)

    def _is_suspicious(self) -> bool:
        return self._size > _SUSPICIOUS_BYTES and self._size > _SUSPICIOUS_RATIO * self._expansion.packed()

    def _next(self, size: int) -> bytes:
        piece = self._read(size)
        self._size += len(piece)
        return piece

    def _read_on(self) -> None:
        held = 0
        while held < _MOST_HELD and self._is_suspicious() and (piece := self._next(_STEP)):
            self._held.append(zstd.compress(piece, 1))
            held += len(self._held[-1])
