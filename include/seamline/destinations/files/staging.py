"""Holds a delivery's files until all are made, and compresses or archives their bytes on the way there."""

import hashlib
import io
import os
import shutil
import tarfile
import tempfile
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from isal import igzip

from seamline.config.export_paths import Packing
from seamline.engine import OpenLake
from seamline.lake.parts import fresh_name

_BLOCK = 1 << 20
# The earliest time that zip can record; tar warns about times near zero.
_TAR_TIME = 315_532_800


@dataclass
class Staged:
    """A file that has been made and not yet sent."""

    place: Any
    """Where its bytes are: an offset in the temporary file, or a path in the lake."""
    size: int = 0
    sha256: str = ""
    rows: int = 0
    guarded: int = 0
    """How many of its cells a spreadsheet would have run."""


class Staging(ABC):
    @contextmanager
    def create(self) -> Iterator[tuple[Staged, BinaryIO]]:
        """A new file to write. Its size and digest are filled in when the block ends."""
        with self._new_file() as (place, file), Meter(file) as sink:
            staged = Staged(place)
            yield staged, cast(BinaryIO, sink)
        staged.size, staged.sha256 = sink.tell(), sink.sha256.hexdigest()

    def copy(self, staged: Staged, target: BinaryIO) -> None:
        with self.open(staged) as content:
            shutil.copyfileobj(content, target, _BLOCK)

    def discard_last(self, staged: Staged) -> None:
        """Give back the space of the latest file, if that is possible."""
        return

    @abstractmethod
    def _new_file(self) -> AbstractContextManager[tuple[Any, BinaryIO]]: ...

    @abstractmethod
    def open(self, staged: Staged) -> BinaryIO: ...


class DiskStaging(Staging):
    """Files laid end to end in one unnamed temporary file, which no crash can leave behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - see close

    def close(self) -> None:
        self._file.close()

    def discard_last(self, staged: Staged) -> None:
        self._file.truncate(self._file.seek(staged.place))

    @contextmanager
    def _new_file(self) -> Iterator[tuple[Any, BinaryIO]]:
        yield self._file.tell(), self._file
        self._file.flush()

    def open(self, staged: Staged) -> BinaryIO:
        return cast(BinaryIO, _Range(self._file.fileno(), staged.place, staged.place + staged.size))


@dataclass
class LakeStaging(Staging):
    """A scratch folder of the lake, which a cluster's executors write and the sender reads."""

    lake: OpenLake
    folder: str

    @contextmanager
    def _new_file(self) -> Iterator[tuple[Any, BinaryIO]]:
        place = f"{self.folder}/{fresh_name()}"
        with self.lake() as store, store.create(place) as file:
            yield place, file

    def open(self, staged: Staged) -> BinaryIO:
        with self.lake() as store:
            return store.open(staged.place)


class Meter(io.RawIOBase):
    """Counts and hashes bytes on their way to a file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size, self.sha256 = file, 0, hashlib.sha256()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, content: Any) -> int:
        self.sha256.update(content)
        written = self._file.write(content)
        self._size += written
        return written


class _Range(io.RawIOBase):
    """Reads part of a file that other threads are reading too."""

    def __init__(self, descriptor: int, start: int, stop: int) -> None:
        self._descriptor, self._position, self._stop = descriptor, start, stop

    def read(self, size: int = -1) -> bytes:
        left = self._stop - self._position
        content = os.pread(self._descriptor, left if size < 0 else min(size, left), self._position)
        self._position += len(content)
        return content


@contextmanager
def packed(sink: BinaryIO, packing: Packing | None, name: str) -> Iterator[BinaryIO]:
    """A file whose bytes reach `sink` compressed, or as the only member of an archive."""
    if packing is None:
        yield sink
    elif packing == "gzip":
        compressor = igzip.IGzipFile(filename="", mode="wb", fileobj=sink, mtime=0)  # type: ignore[no-untyped-call]
        with compressor, _EvenBlocks(cast(BinaryIO, compressor)) as blocks:
            yield cast(BinaryIO, blocks)
    else:
        with tempfile.TemporaryFile() as file:  # An archive states a member's size before its bytes.
            yield file
            size = file.tell()
            file.seek(0)
            write_archive(sink, packing, [(name, size, file)])


def write_archive(sink: BinaryIO, packing: Packing, members: Iterable[tuple[str, int, BinaryIO]]) -> None:
    """Write a zip or tar file, given each member's name, size and content, which is closed once it is read."""
    if packing == "zip":
        with zipfile.ZipFile(sink, "w") as zipped:
            for name, size, content in members:
                entry = zipfile.ZipInfo(name)
                entry.compress_type, entry.file_size, entry.external_attr = zipfile.ZIP_DEFLATED, size, 0o644 << 16
                with content, zipped.open(entry, "w") as file:
                    shutil.copyfileobj(content, file, _BLOCK)
        return
    compressed = packed(sink, "gzip", "") if packing == "tgz" else nullcontext(sink)
    with compressed as file, tarfile.open(fileobj=file, mode="w|", bufsize=1 << 16) as tar:
        for name, size, content in members:
            header = tarfile.TarInfo(name)
            header.size, header.mtime = size, _TAR_TIME
            with content:
                tar.addfile(header, content)


class _EvenBlocks(io.RawIOBase):
    """Writes blocks of one size. ISA-L's output depends on how its input is cut, which varies with the cores."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._pending = file, bytearray()

    def write(self, content: Any) -> int:
        self._pending += content
        while len(self._pending) >= _BLOCK:
            self._file.write(self._pending[:_BLOCK])
            del self._pending[:_BLOCK]
        return len(content)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._file.write(self._pending)
