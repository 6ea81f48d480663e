"""Where a delivery's files are made before any is sent, so that a fault in the data sends nothing at all."""

import hashlib
import io
import os
import shutil
import tarfile
import tempfile
import zipfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple, cast

from isal import igzip

from seamline.config.export_paths import Packing
from seamline.engine import OpenLake
from seamline.lake.parts import fresh_name

_CHUNK = 1 << 20
_SEGMENT_BYTES = 32 << 20
# The earliest time that zip can record; tar warns about times near zero.
_TAR_TIME = 315_532_800
_BLOCK = 1 << 20


@dataclass
class Staged:
    """A file that has been made and not yet sent."""

    place: Any
    """The staging's own note of where the bytes are."""
    size: int = 0
    sha256: str = ""
    rows: int = 0
    guarded: int = 0
    """Cells that a spreadsheet would have run."""


class Staging(ABC):
    @contextmanager
    def create(self) -> Iterator[tuple[Staged, BinaryIO]]:
        """A new file to write. Its size and digest are filled in when the block ends."""
        with self._file() as (place, file), Meter(file) as sink:
            staged = Staged(place)
            yield staged, cast(BinaryIO, sink)
        staged.size, staged.sha256 = sink.tell(), sink.sha256.hexdigest()

    def copy(self, staged: Staged, target: BinaryIO) -> None:
        with self.open(staged) as content:
            shutil.copyfileobj(content, target, _CHUNK)

    @abstractmethod
    def _file(self) -> AbstractContextManager[tuple[Any, BinaryIO]]: ...

    @abstractmethod
    def open(self, staged: Staged) -> BinaryIO: ...

    @abstractmethod
    def release(self, staged: Staged) -> None:
        """Give back the space of a file that is no longer needed."""


class DiskStaging(Staging):
    """Files laid end to end in unnamed temporary files, which no crash can leave behind."""

    def __init__(self) -> None:
        self._in_use = Counter[BinaryIO]()
        self._segment: BinaryIO | None = None

    def close(self) -> None:
        for segment in self._in_use:
            segment.close()

    @contextmanager
    def _file(self) -> Iterator[tuple[Any, BinaryIO]]:
        if not self._segment or self._segment.closed or self._segment.tell() > _SEGMENT_BYTES:
            self._segment = tempfile.TemporaryFile()  # noqa: SIM115 - `release` closes it
        file = self._segment
        self._in_use[file] += 1
        yield (file, file.tell()), file
        file.flush()

    def open(self, staged: Staged) -> BinaryIO:
        segment, offset = staged.place
        return cast(BinaryIO, _Range(segment.fileno(), offset, offset + staged.size))

    def release(self, staged: Staged) -> None:
        segment, _ = staged.place
        self._in_use[segment] -= 1
        if not self._in_use[segment]:
            segment.close()
            del self._in_use[segment]


class LakeStaging(Staging):
    """A scratch folder of the lake, which a cluster's executors write and the sender reads."""

    def __init__(self, lake: OpenLake, folder: str) -> None:
        self._lake = lake
        self._folder = folder

    @contextmanager
    def _file(self) -> Iterator[tuple[Any, BinaryIO]]:
        place = f"{self._folder}/{fresh_name()}"
        with self._lake() as store, store.create(place) as file:
            yield place, file

    def open(self, staged: Staged) -> BinaryIO:
        with self._lake() as store:
            return store.open(staged.place)

    def release(self, staged: Staged) -> None:
        """The file stays until its folder is deleted, since a task that Spark runs again may need it."""


class Meter(io.RawIOBase):
    """Counts and hashes bytes on their way to a file."""

    def __init__(self, file: BinaryIO) -> None:
        self.sha256 = hashlib.sha256()
        self._size = 0
        self._file = file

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


class Member(NamedTuple):
    name: str
    size: int
    content: BinaryIO


@contextmanager
def packed(sink: BinaryIO, packing: Packing | None, name: str) -> Iterator[BinaryIO]:
    """A file whose bytes reach `sink` compressed, or as the only member of an archive."""
    if packing is None:
        yield sink
    elif packing == "gzip":
        with _gzip(sink) as file:
            yield file
    else:
        with tempfile.TemporaryFile() as file:  # An archive states a member's size before its bytes.
            yield file
            size = file.tell()
            file.seek(0)
            write_archive(sink, packing, [Member(name, size, file)])


def write_archive(sink: BinaryIO, packing: Packing, members: Iterable[Member]) -> None:
    if packing == "zip":
        _write_zip(sink, members)
        return
    with ExitStack() as stack:
        file = stack.enter_context(_gzip(sink)) if packing == "tgz" else sink
        archive = stack.enter_context(tarfile.open(fileobj=file, mode="w|", bufsize=1 << 16))
        for member in members:
            entry = tarfile.TarInfo(member.name)
            entry.size, entry.mtime = member.size, _TAR_TIME
            archive.addfile(entry, member.content)


def _write_zip(sink: BinaryIO, members: Iterable[Member]) -> None:
    with zipfile.ZipFile(sink, "w") as archive:
        for member in members:
            entry = zipfile.ZipInfo(member.name)
            entry.compress_type, entry.file_size, entry.external_attr = zipfile.ZIP_DEFLATED, member.size, 0o644 << 16
            with archive.open(entry, "w") as file:
                shutil.copyfileobj(member.content, file, _BLOCK)


@contextmanager
def _gzip(sink: BinaryIO) -> Iterator[BinaryIO]:
    compressor = igzip.IGzipFile(filename="", mode="wb", fileobj=sink, mtime=0)  # type: ignore[no-untyped-call]
    with compressor, _EvenBlocks(cast(BinaryIO, compressor)) as blocks:
        yield cast(BinaryIO, blocks)


class _EvenBlocks(io.RawIOBase):
    """Writes blocks of one size. ISA-L's output depends on how its input is cut, which varies with the cores."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._pending = bytearray()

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
