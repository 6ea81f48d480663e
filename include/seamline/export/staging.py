"""Every file of a delivery is made here first, so that a fault in the data sends nothing at all."""

import hashlib
import io
import os
import resource
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

from seamline.engine.base import OpenLake
from seamline.lake.parts import fresh_name
from seamline.stores import Store
from seamline.stores.folder import FolderStore

_CHUNK = 1 << 20
_SEGMENT_BYTES = 32 << 20
# Each holds a descriptor until it is sent.
_MOST_IN_PLACE = 256
_WRITE_BACK_BYTES = 8 << 20


@dataclass
class Staged:
    place: Any
    """The staging's own note of where the bytes are."""
    size: int = 0
    sha256: str = ""
    rows: int = 0
    guarded: int = 0
    """Cells that a spreadsheet would have run."""


class Staging(ABC):
    @contextmanager
    def create(self, path: str) -> Iterator[tuple[Staged, BinaryIO]]:
        """`path` is the file's at the destination; empty if it goes into an archive."""
        with self._file(path) as (place, file), Meter(file) as sink:
            staged = Staged(place)
            yield staged, cast(BinaryIO, sink)
        staged.size, staged.sha256 = sink.tell(), sink.sha256.hexdigest()

    def copy(self, staged: Staged, target: BinaryIO) -> None:
        with self.open(staged) as content:
            shutil.copyfileobj(content, target, _CHUNK)

    def send(self, staged: Staged, store: Store, path: str) -> None:
        with store.create(path) as target:
            self.copy(staged, target)

    @abstractmethod
    def _file(self, path: str) -> AbstractContextManager[tuple[Any, BinaryIO]]: ...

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
    def _file(self, path: str) -> Iterator[tuple[Any, BinaryIO]]:
        file = self._file_for(path)
        self._in_use[file] += 1
        yield (file, file.tell()), file
        file.flush()

    def _file_for(self, path: str) -> BinaryIO:
        if not self._segment or self._segment.closed or self._segment.tell() > _SEGMENT_BYTES:
            self._segment = tempfile.TemporaryFile()  # noqa: SIM115 - see release
        return self._segment

    def open(self, staged: Staged) -> BinaryIO:
        segment, offset = staged.place
        return cast(BinaryIO, _Range(segment.fileno(), offset, offset + staged.size))

    def release(self, staged: Staged) -> None:
        segment, _ = staged.place
        self._in_use[segment] -= 1
        if not self._in_use[segment]:
            segment.close()
            del self._in_use[segment]


class InPlaceStaging(DiskStaging):
    """For a folder on TMPDIR's own disk. Files are made there with no name, so that to send one is only to name it."""

    def __init__(self, store: FolderStore) -> None:
        super().__init__()
        self._store = store

    def send(self, staged: Staged, store: Store, path: str) -> None:
        file, _ = staged.place
        if not (isinstance(file, _InPlace) and self._store.adopt(file.fileno(), path)):
            super().send(staged, store, path)

    def _file_for(self, path: str) -> BinaryIO:
        if path and len(self._in_use) < _MOST_IN_PLACE:
            with suppress(OSError):  # Not every file system has O_TMPFILE.
                if file := _unnamed_near(Path(self._store.uri(path))):
                    return file
        return super()._file_for(path)


def _unnamed_near(path: Path) -> BinaryIO | None:
    # From this folder the file gets the group and the ACL that it would get under its name.
    folder = next(filter(Path.is_dir, path.parents))
    # Only Linux has the flag, and not in every build of Python.
    if not hasattr(os, "O_TMPFILE") or folder.stat().st_dev != Path(tempfile.gettempdir()).stat().st_dev:
        return None
    descriptor = os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    # The system gives the lowest that is free. Half of them are left for the rest of the run.
    if descriptor < resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2:
        return _InPlace(io.FileIO(descriptor, "w"))
    os.close(descriptor)
    return None


class _InPlace(io.BufferedWriter):
    """The disk takes its bytes while more are made, which leaves little for the flush after sending to wait for."""

    _handed_over = 0

    def write(self, content: Any) -> int:
        written = super().write(content)
        if (waiting := self.tell() - self._handed_over) >= _WRITE_BACK_BYTES:
            os.posix_fadvise(self.fileno(), self._handed_over, waiting, os.POSIX_FADV_DONTNEED)
            self._handed_over += waiting
        return written


class LakeStaging(Staging):
    """A scratch folder of the lake, which a cluster's executors write and the sender reads."""

    def __init__(self, lake: OpenLake, folder: str) -> None:
        self._lake = lake
        self._folder = folder

    @contextmanager
    def _file(self, path: str) -> Iterator[tuple[Any, BinaryIO]]:
        place = f"{self._folder}/{fresh_name()}"
        with self._lake() as store, store.create(place) as file:
            yield place, file

    def open(self, staged: Staged) -> BinaryIO:
        with self._lake() as store:
            return store.open(staged.place)

    def release(self, staged: Staged) -> None:
        """It goes with the folder: a task that Spark runs again may need it."""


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
    def __init__(self, descriptor: int, start: int, stop: int) -> None:
        self._descriptor, self._position, self._stop = descriptor, start, stop

    def read(self, size: int = -1) -> bytes:
        left = self._stop - self._position
        content = os.pread(self._descriptor, left if size < 0 else min(size, left), self._position)
        self._position += len(content)
        return content
