"""What buckets and SFTP servers share: deadlines, errors that name the file, and reads and writes that stream."""

from __future__ import annotations

import io
import os
import shutil
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from threading import Lock, Thread
from typing import Any, BinaryIO, ClassVar, NamedTuple, TypeVar

from seamline.config.locations import Location
from seamline.connections import Connections
from seamline.errors import ConfigError, SeamlineError, TransientError
from seamline.stores.base import Answer, Entry, Item, Store, changed, inside, join
from seamline.stores.failures import builtin_errors, explain

T = TypeVar("T")
PAGE = 1000
"""The names that one request lists."""
_BLOCKS_AHEAD = 3
_BUFFER = 1 << 20
# The connections that the clouds' clients keep open.
_REQUESTS_AT_ONCE = 10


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


class Download(NamedTuple):
    """A file that is open for reading."""

    read: Callable[[int, int], bytes]
    """Gives the bytes from a start to an end, or fewer if the file ends first."""
    close: Callable[[], object] = lambda: None


class Upload(NamedTuple):
    """A file that is being written. Nobody sees it until it is published."""

    write: Callable[[bytes], object]
    publish: Callable[[], object]
    abandon: Callable[[], object] = lambda: None


class RemoteStore(Store):
    """A store on a server. Subclasses make the requests, which may raise anything and hang for ever."""

    read_block: ClassVar[int]
    write_block: ClassVar[int]

    def __init__(self, location: Location, connections: Connections) -> None:
        self._location = location
        self._connect = partial(connections.remote, location.scheme, location.connection)
        self._remote = self._connect()
        self._is_broken = False
        self._reconnecting = Lock()

    @abstractmethod
    def _list(self, folder: str, prefix: str) -> Iterator[Entry]:
        """As `list`, but each entry's path is only its name, and names may repeat."""

    @abstractmethod
    def _stat(self, path: str) -> Entry | None: ...

    @abstractmethod
    def _download(self, entry: Entry) -> Download:
        """Open a file. A store that `checks_versions` refuses the blocks of any version but the entry's."""

    @abstractmethod
    def _upload(self, path: str, *, exclusive: bool) -> Upload: ...

    @abstractmethod
    def _delete(self, path: str) -> None: ...

    @property
    def _client(self) -> Any:
        return self._remote.client

    def list(self, folder: str = "", prefix: str = "") -> Iterator[Entry]:
        listing = self._list(inside(folder), prefix)
        # A folder may be listed as a stub and as a prefix, and SFTP may repeat a name while its folder changes.
        seen = set()
        while page := self._request("list", folder, lambda: tuple(islice(listing, PAGE))):
            for entry in page:
                # The empty name is the folder's own stub.
                if entry.path not in ("", ".", "..") and (entry.path, entry.is_folder) not in seen:
                    seen.add((entry.path, entry.is_folder))
                    yield entry._replace(path=join(folder, entry.path))

    def stat(self, path: str) -> Entry | None:
        entry = self._request("read", path, lambda: self._stat(path))
        return entry._replace(path=path) if entry else None

    def open(self, path: str) -> BinaryIO:
        entry = self.stat(path)
        if not entry or entry.is_folder:
            raise FileNotFoundError(self._address(path))
        return self._open_listed(entry)

    def _open_listed(self, entry: Entry) -> BinaryIO:
        download = self._request("read", entry.path, lambda: self._download(entry))

        def request(first: int, end: int) -> Callable[[], bytes]:
            # A byte past the end shows whether the file has grown.
            future = _start(lambda: download.read(first, end + (end == entry.size)))
            return lambda: self._checked(entry, first, end, self._wait("read", entry.path, future))

        ahead = _BLOCKS_AHEAD if self._remote.prefetch else 0
        reader = BlockReader(entry.size, self.read_block, ahead, request, lambda: self._tidy(download.close))
        return io.BufferedReader(reader)

    def _checked(self, entry: Entry, first: int, end: int, block: bytes) -> bytes:
        if len(block) != end - first:
            raise changed(self._address(entry.path))
        # Blocks are separate requests, so a file replaced meanwhile would be read as a mix of both.
        if first and end == entry.size and not self.checks_versions:
            now = self.stat(entry.path)
            if not now or now.version != entry.version:
                raise changed(self._address(entry.path))
        return block

    @contextmanager
    def create(self, path: str, *, exclusive: bool = False) -> Iterator[BinaryIO]:
        if exclusive and self.stat(path):
            raise FileExistsError(self._address(path))
        upload = self._write(path, lambda: self._upload(inside(path), exclusive=exclusive))
        sink = BlockWriter(self.write_block, lambda block: self._write(path, lambda: upload.write(block)))
        writer = io.BufferedWriter(sink, _BUFFER)
        try:
            yield writer
            writer.close()
            self._write(path, upload.publish)
        except BaseException:
            sink.close()
            self._tidy(upload.abandon)
            raise

    def copy(self, source: str, target: str) -> None:
        with self.open(source) as original, self.create(target) as duplicate:
            shutil.copyfileobj(original, duplicate, self.write_block)

    def delete(self, paths: Iterable[str]) -> None:
        def delete_one(path: str) -> None:
            with suppress(FileNotFoundError):
                self._request("delete", path, lambda: self._delete(path))

        self.each(delete_one, paths)

    def each(self, request: Callable[[Item], Answer], items: Iterable[Item]) -> Sequence[Answer]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return tuple(pool.map(request, items))

    def uri(self, path: str = "") -> str:
        return f"{self._location.scheme}://{self._full(path)}"

    def engine_options(self) -> dict[str, str]:
        credentials = self._request("get credentials for", "", lambda: self._remote.engine_options())
        return credentials | {"timeout": f"{self._remote.timeout * 1000:.0f}ms"}

    def _full(self, path: str) -> str:
        root = self._location.path
        return f"{root.rstrip('/')}/{inside(path)}" if path else root

    def _address(self, path: str) -> str:
        return f"{self._location.scheme}://{self._location.connection}@{self._full(path)}"

    def _write(self, path: str, work: Callable[[], T]) -> T:
        try:
            return self._request("write", path, work)
        except FileNotFoundError:
            cause = "cannot write this: its bucket or folder does not exist"
            raise ConfigError(cause, "Create it, or correct the `url`.", file=self._address(path)) from None

    def _request(self, verb: str, path: str, work: Callable[[], T]) -> T:
        """Do `work` within the connection's timeout, on a new connection if the last request broke the old one."""
        with self._reconnecting:
            if self._is_broken:
                self._remote, self._is_broken = self._connect(), False
        return self._wait(verb, path, _start(work))

    def _wait(self, verb: str, path: str, future: Future[T]) -> T:
        try:
            with builtin_errors():
                return future.result(self._remote.timeout)
        except FileNotFoundError:
            raise FileNotFoundError(self._address(path)) from None
        except FileExistsError:
            raise FileExistsError(self._address(path)) from None
        except Exception as error:
            doing = f"{verb} this"
            failure = error if isinstance(error, SeamlineError) else explain(error, doing, self._location.connection)
        failure.locate(file=self._address(path))
        self._is_broken |= isinstance(failure, TransientError)
        raise failure

    def _tidy(self, work: Callable[[], object]) -> None:
        """Clean up, and ignore a failure, which would hide the real one. A stalled server is given only a second."""
        if sys.is_finalizing():  # No thread can start any more.
            return
        with suppress(Exception):
            _start(work).result(1 if self._is_broken else self._remote.timeout)


def _start(work: Callable[[], T]) -> Future[T]:
    """Do `work` in a thread that can be abandoned: unlike a pool's, it does not keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, name="store", daemon=True).start()
    return future
