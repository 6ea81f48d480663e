"""The checksum that each part carries of all its other bytes.

It lies between the last page and the footer, where no Parquet reader looks. Parquet's own page checksums would not
do: polars does not verify them, and they leave out page headers and the footer.
"""

import io
from typing import Any, BinaryIO

import xxhash

_MARK = b"SEAMLINE"
_DIGEST_BYTES = 16
_ENDING_BYTES = 8
"""A Parquet file ends with its footer's length, in four bytes, and `PAR1`."""
_CHUNK = 256 << 10


def _footer_bytes(ending: bytes | bytearray) -> int:
    return int.from_bytes(ending[-_ENDING_BYTES:-4], "little") + _ENDING_BYTES


class ChecksumWriter(io.RawIOBase):
    """Passes a Parquet writer's bytes to a file. Call `hold_back` before that writer closes, and `finish` after."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._digest = xxhash.xxh3_128()
        self._held: bytearray | None = None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self._held is None:
            self._digest.update(data)
            self._file.write(data)
        else:
            self._held += memoryview(data)
        return memoryview(data).nbytes

    def hold_back(self) -> None:
        self._held = bytearray()

    def finish(self) -> None:
        assert self._held
        self._digest.update(self._held)
        footer = len(self._held) - _footer_bytes(self._held)
        self._file.write(self._held[:footer] + self._digest.digest() + _MARK + self._held[footer:])


def matches_checksum(file: BinaryIO, size: int) -> bool | None:
    """Whether a Parquet file is as it was written. None if it has no checksum: 0.1.0 and other tools write none."""
    file.seek(max(size - _ENDING_BYTES, 0))
    left = size - _footer_bytes(file.read()) - _DIGEST_BYTES - len(_MARK)
    if left < 0:
        return None
    file.seek(left)
    stored, mark, footer = file.read(_DIGEST_BYTES), file.read(len(_MARK)), file.read()
    if mark != _MARK:
        return None
    file.seek(0)
    digest = xxhash.xxh3_128()
    while left and (chunk := file.read(min(left, _CHUNK))):
        digest.update(chunk)
        left -= len(chunk)
    digest.update(footer)
    return digest.digest() == stored
