"""Streams of bytes that are read once, and unpacked a step at a time so that a few bytes cannot fill the memory."""

import io
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

import xxhash
from backports import zstd

from seamline.errors import DataError, SeamlineError
from seamline.limits import Expansion

Read = Callable[[int], bytes]

_HEAD_BYTES = 512
_COPY_BYTES = 1 << 20
_STEP = 1 << 18
_SUSPICIOUS_RATIO = 30
_SUSPICIOUS_BYTES = 1 << 19
_MOST_HELD = 32 << 20


@contextmanager
def damage_to(kind: str) -> Iterator[None]:
    """Report a library's failure as a damaged file, without its message, which may quote the data."""
    try:
        yield
    except SeamlineError:
        raise
    except MemoryError:
        raise DataError(
            f"the {kind} data is damaged, or has a block too large for memory", "Ask the sender for a new copy."
        ) from None
    except Exception:
        raise DataError(f"the {kind} data is damaged or cut short", "Ask the sender for a new copy.") from None


class ByteStream(io.BufferedIOBase):
    """Bytes that are counted and hashed as they are read. `head` shows the first few without using them up."""

    def __init__(self, read: Read, file: IO[bytes] | None = None) -> None:
        """`file` holds the same bytes and can seek, if there is such a thing."""
        self._read = read
        self._file = file
        self._unread = b""
        self._ended = False
        self.size = 0
        self.hash = xxhash.xxh3_128()
        self.failure: Exception | None = None
        """What `read` raised, since a library that called it may have wrapped or swallowed that."""
        self.head = self._unread = self.read(_HEAD_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        """Read `size` bytes, or fewer only at the end."""
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(_COPY_BYTES), b""))
        pieces = [self._unread[:size]] if self._unread else []
        self._unread = self._unread[size:]
        size -= sum(map(len, pieces))
        while size and not self._ended:
            if piece := self._next(size):
                pieces.append(piece)
                size -= len(piece)
        return b"".join(pieces)

    def _next(self, size: int) -> bytes:
        if self.failure:
            raise self.failure
        try:
            piece = self._read(size)
        except Exception as error:
            self.failure = error
            raise
        self._ended = not piece
        self.size += len(piece)
        self.hash.update(piece)
        return piece

    def drain(self) -> None:
        while not self._ended:
            self._next(_COPY_BYTES)

    @contextmanager
    def as_file(self) -> Iterator[IO[bytes]]:
        """All of the bytes, for a format that must seek. A copy has no name on disk, so none can be left behind."""
        if self._file:
            self.drain()
            self._file.seek(0)
            yield self._file
            return
        with tempfile.SpooledTemporaryFile(8 * _COPY_BYTES) as copy:
            shutil.copyfileobj(self, copy, _COPY_BYTES)
            copy.seek(0)
            yield cast(IO[bytes], copy)


class LookAhead:
    """Finds out early whether very compressible data will pass the limit that `read` checks.

    Unpacking is far quicker than loading. So while the ratio is suspicious, this reads on, and holds what it has read
    in compressed form.
    """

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
            return self._next(min(size, max(self._size, _COPY_BYTES)))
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
        while held < _MOST_HELD and self._is_suspicious() and (piece := self._next(_COPY_BYTES)):
            self._held.append(zstd.compress(piece, 1))
            held += len(self._held[-1])


def pieces_of(read: Read, size: int, step: int = _STEP) -> Iterator[bytes]:
    """The next `size` bytes, a step at a time."""
    while size:
        if not (piece := read(min(size, step))):
            raise EOFError
        size -= len(piece)
        yield piece


def inflated(decompressor: Any, packed: Iterable[bytes]) -> Iterator[bytes]:
    """Unpack with a decompressor that works like bz2's. What follows the end of its stream is passed over."""
    for piece in packed:
        if not decompressor.eof:
            yield decompressor.decompress(piece, _STEP)
        while not (decompressor.eof or decompressor.needs_input):
            yield decompressor.decompress(b"", _STEP)


def reader(pieces: Iterator[bytes]) -> Read:
    """A `read` function over the pieces."""
    held = io.BytesIO()

    def read(size: int) -> bytes:
        nonlocal held
        if piece := held.read(size):
            return piece
        held = io.BytesIO(next(filter(None, pieces), b""))
        return held.read(size)

    return read
