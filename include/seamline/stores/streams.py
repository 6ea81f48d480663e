"""File objects over a remote store's requests."""

import io
import os
from collections.abc import Callable
from typing import Any


class BlockReader(io.RawIOBase):
    """Reads a file block by block. While it is read in order, the next few blocks are already on their way."""

    def __init__(
        self,
        size: int,
        block_size: int,
        ahead: int,
        request: Callable[[int, int], Callable[[], bytes]],
        release: Callable[[], None],
    ) -> None:
        """`request(start, end)` asks for those bytes, and returns a function that waits for them."""
        self._size = size
        self._block_size = block_size
        self._ahead = ahead
        self._request = request
        self._release = release
        self._position = 0
        self._index = -1
        self._block = b""
        self._requested: dict[int, Callable[[], bytes]] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError("cannot seek before the start of a file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        index, offset = divmod(self._position, self._block_size)
        if index != self._index:
            self._load(index)
        piece = memoryview(self._block)[offset : offset + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _load(self, index: int) -> None:
        ahead = self._ahead if index == self._index + 1 else 0
        first = index * self._block_size
        starts = range(first, self._size, self._block_size)[: ahead + 1]
        self._requested = {
            start: self._requested.get(start) or self._request(start, min(start + self._block_size, self._size))
            for start in starts
        }
        self._block, self._index = self._requested.pop(first)(), index

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._block, self._requested = b"", {}
            self._release()


class BlockWriter(io.RawIOBase):
    """Hands what is written to `send`, at most a block at a time. Closing it publishes nothing."""

    def __init__(self, block_size: int, send: Callable[[bytes], object]) -> None:
        self._block_size = block_size
        self._send = send
        self._position = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        block = bytes(memoryview(data)[: self._block_size])
        self._send(block)
        self._position += len(block)
        return len(block)
