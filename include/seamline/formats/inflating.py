"""Unpacking a step at a time, so that a few bytes cannot fill the memory."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Read = Callable[[int], bytes]

_STEP = 1 << 18


def pieces_of(read: Read, size: int, step: int = _STEP) -> Iterator[bytes]:
    """The next `size` bytes."""
    while size:
        if not (piece := read(min(size, step))):
            raise EOFError
        size -= len(piece)
        yield piece


def inflated(decompressor: Any, packed: Iterable[bytes]) -> Iterator[bytes]:
    """`decompressor` works like bz2's. What follows the end of its stream is passed over."""
    for piece in packed:
        if not decompressor.eof:
            yield decompressor.decompress(piece, _STEP)
        while not (decompressor.eof or decompressor.needs_input):
            yield decompressor.decompress(b"", _STEP)


def reader(pieces: Iterator[bytes]) -> Read:
    held = io.BytesIO()

    def read(size: int) -> bytes:
        nonlocal held
        if piece := held.read(size):
            return piece
        held = io.BytesIO(next(filter(None, pieces), b""))
        return held.read(size)

    return read
