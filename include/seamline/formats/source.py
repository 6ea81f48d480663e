"""Bytes read once from start to end, with a look at their first few."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, cast

import xxhash

from seamline.errors import DataError, SeamlineError

_HEAD_BYTES = 512
_COPY_BYTES = 1 << 20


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


class Source(io.BufferedIOBase):
    def __init__(self, read: Callable[[int], bytes], file: IO[bytes] | None = None) -> None:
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
        """Fewer bytes than asked for only at the end."""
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
