"""Every file of a delivery is made here first, so that a fault in the data sends nothing at all."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import xxhash


@dataclass
class Staged:
    offset: int
    size: int = 0
    digest: str = ""
    rows: int = 0
    guarded: int = 0
    """Cells that a spreadsheet would have run."""


class Staging:
    """Files laid end to end in one unnamed temporary file, which no crash can leave behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - see close

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def create(self) -> Iterator[tuple[Staged, BinaryIO]]:
        staged, digest = Staged(self._file.tell()), xxhash.xxh3_128()
        sink = Meter(self._file, digest)
        yield staged, cast(BinaryIO, sink)
        self._file.flush()
        staged.size, staged.digest = sink.size, digest.hexdigest()

    def discard(self, last: Staged) -> None:
        self._file.truncate(self._file.seek(last.offset))

    def open(self, staged: Staged) -> BinaryIO:
        return cast(BinaryIO, _Range(self._file.fileno(), staged.offset, staged.offset + staged.size))


class Meter(io.RawIOBase):
    """Counts and hashes the bytes on their way to a file."""

    def __init__(self, file: BinaryIO, digest: Any) -> None:
        self.size = 0
        self._file = file
        self._digest = digest

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, content: Any) -> int:
        self._file.write(content)
        self._digest.update(content)
        size = memoryview(content).nbytes
        self.size += size
        return size


class _Range(io.RawIOBase):
    def __init__(self, descriptor: int, start: int, stop: int) -> None:
        self._descriptor, self._position, self._stop = descriptor, start, stop

    def read(self, size: int = -1) -> bytes:
        left = self._stop - self._position
        content = os.pread(self._descriptor, left if size < 0 else min(size, left), self._position)
        self._position += len(content)
        return content
