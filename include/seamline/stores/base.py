"""The interface of every store. Paths are relative to the store's root, use `/`, and are never patterns."""

import hashlib
import io
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple, TypeVar

from seamline.errors import ConfigError, TransientError

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def inside(path: str) -> str:
    """Return the path, or raise if it would leave the store's root."""
    if path.startswith("/") or ".." in path.split("/") or "\0" in path:
        raise ConfigError(f"the path {path!r} leads outside its folder", "Write it with no leading `/` and no `..`.")
    return path


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def partial_name(path: str, writer: str = "") -> str:
    """A hidden name beside `path`, to write under until the file is whole. A named writer always gets the same."""
    token = hashlib.sha256(repr((writer, path)).encode()).hexdigest()[:16] if writer else secrets.token_hex(8)
    return join(path.rpartition("/")[0], f".{token}.partial")


def is_partial(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name.startswith(".") and name.endswith(".partial")


def changed(file: str = "") -> TransientError:
    """The error for a file that is no longer the version that was listed."""
    remedy = "Run again once its upload has finished. If the sender writes in place, set `settle` on the courier."
    return TransientError("this file changed while it was being read", remedy, file=file)


class Entry(NamedTuple):
    """A file or a folder in a store."""

    path: str
    is_folder: bool
    size: int = 0
    modified: datetime | None = None
    """In UTC."""
    version: str = ""
    """Changes whenever the file does, as far as the store can tell."""


class BlockWriter(io.BufferedIOBase):
    """Hands what is written to `send` in blocks of one size. The last stays `unsent`, even when this is closed."""

    def __init__(self, block_size: int, send: Callable[[bytes], object]) -> None:
        self._block_size, self._send = block_size, send
        self._sent = 0
        self.unsent = bytearray()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._sent + len(self.unsent)

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("write to closed file")
        self.unsent.extend(memoryview(data))
        while len(self.unsent) > self._block_size:
            self._send(bytes(memoryview(self.unsent)[: self._block_size]))
            del self.unsent[: self._block_size]
            self._sent += self._block_size
        return memoryview(data).nbytes


class Store(ABC):
    """A place that holds files. It may be used from several threads.

    Failures are ConfigError or TransientError, except that reading a missing file is FileNotFoundError.
    """

    @abstractmethod
    def list(self, folder: str = "", prefix: str = "") -> Iterator[Entry]:
        """The files and folders directly in `folder` whose names start with `prefix`; none if it does not exist."""

    @abstractmethod
    def stat(self, path: str) -> Entry | None:
        """The file as it is now, never from a cache."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Open a file for reading; it can seek."""

    @abstractmethod
    def create(self, path: str, *, exclusive: bool = False) -> AbstractContextManager[BinaryIO]:
        """Write a file that appears whole when the block ends, or not at all if it raises.

        If `exclusive`, a file that is already there stays, and FileExistsError is raised.
        """

    @abstractmethod
    def copy(self, source: str, target: str) -> None:
        """Copy a file that will never be changed in place, as cheaply as the store can."""

    @abstractmethod
    def delete(self, paths: Iterable[str]) -> None:
        """Delete files; those that do not exist are ignored."""

    @abstractmethod
    def uri(self, path: str = "") -> str:
        """The address that delta-rs and polars take, together with `engine_options`."""

    def engine_options(self) -> dict[str, str]:
        return {}

    def sync(self, *, skip: tuple[str, ...] = ()) -> None:  # noqa: B027 - a server has stored what it acknowledged
        """Make what was written through this store survive a power cut. Call it before a commit that relies on it.

        Paths that start with one of `skip` are left for a later call.
        """

    def discard_unfinished(self, paths: Iterable[str]) -> None:  # noqa: B027 - most buckets do it themselves
        """Remove the half-written copies of these files that a killed run of this store's `writer` left."""

    def protect(self, folder: str) -> None:  # noqa: B027 - a bucket's policy covers all that is in it
        """Make a folder, its parents and the files that another library put in it as private as the store's own."""

    def each(self, request: Callable[[Item], Answer], items: Iterable[Item]) -> Sequence[Answer]:
        """Make a request for each item, in any order. A server gets several at once; a folder would gain nothing."""
        return [request(item) for item in items]

    @contextmanager
    def open_listed(self, entry: Entry) -> Iterator[BinaryIO]:
        """Open a file to read all of it. The block ends in a TransientError unless that was the version listed."""
        with self.open(entry.path) as file:
            yield file
            now = self.stat(entry.path)
        # Some servers remove a file once it is read, so a file that is gone is fine.
        if now and now.version != entry.version:
            raise changed()

    def walk(self, folder: str = "") -> Iterator[Entry]:
        """Every file under `folder`."""
        for entry in self.list(folder):
            if entry.is_folder:
                yield from self.walk(entry.path)
            else:
                yield entry

    def delete_folder(self, folder: str) -> None:
        self.delete([entry.path for entry in self.walk(folder)])

    def read_bytes(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def write_bytes(self, path: str, content: bytes, *, exclusive: bool = False) -> None:
        with self.create(path, exclusive=exclusive) as file:
            file.write(content)
