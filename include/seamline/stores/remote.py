"""What buckets and SFTP servers share: deadlines, errors that name the file, and reads and writes that stream."""

import io
import shutil
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from threading import Lock, Thread
from typing import Any, BinaryIO, ClassVar, NamedTuple, TypeVar, cast

from seamline.config.locations import Location
from seamline.connections import Connections
from seamline.errors import ConfigError, SeamlineError, TransientError
from seamline.stores.base import Answer, BlockWriter, Entry, Item, Store, changed, inside, join
from seamline.stores.failures import builtin_errors, explain

T = TypeVar("T")
PAGE = 1000
"""The names that one request lists."""
_BLOCKS_AHEAD = 3
# The connections that the clouds' clients keep open.
_REQUESTS_AT_ONCE = 10


class Download(NamedTuple):
    """A file that is open for reading."""

    read: Callable[[int, int], bytes]
    """Gives the bytes from a start to an end, or fewer if the file ends first."""
    close: Callable[[], object] = lambda: None


class Upload(NamedTuple):
    """A file that is being written. Nobody sees it until it is published."""

    write: Callable[[bytes], object]
    """Takes each block but the last. They have exactly `write_block` bytes."""
    publish: Callable[[bytes], object]
    """Takes the last block, which for a small file is the only one."""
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
    def _download(self, path: str) -> Download: ...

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
        return io.BufferedReader(_BlockReader(self, entry, self._request("read", path, lambda: self._download(path))))

    @contextmanager
    def create(self, path: str, *, exclusive: bool = False) -> Iterator[BinaryIO]:
        if exclusive and self.stat(path):
            raise FileExistsError(self._address(path))
        upload = self._write(path, lambda: self._upload(inside(path), exclusive=exclusive))
        try:
            with BlockWriter(self.write_block, lambda block: self._write(path, lambda: upload.write(block))) as writer:
                yield cast(BinaryIO, writer)
            self._write(path, lambda: upload.publish(bytes(writer.unsent)))
        except BaseException:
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
        except (FileNotFoundError, FileExistsError) as error:
            raise type(error)(self._address(path)) from None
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


class _BlockReader(io.RawIOBase):
    """Reads a file block by block. While it is read in order, the next few blocks are already on their way."""

    def __init__(self, store: RemoteStore, entry: Entry, download: Download) -> None:
        self._store, self._entry, self._download = store, entry, download
        self._position = 0
        self._block, self._block_start = b"", 0
        self._requested: dict[int, Future[bytes]] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._entry.size}[whence]
        if position < 0:
            raise OSError("cannot seek before the start of a file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._entry.size:
            return 0
        if not 0 <= self._position - self._block_start < len(self._block):
            self._load(self._position - self._position % self._store.read_block)
        piece = memoryview(self._block)[self._position - self._block_start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _load(self, first: int) -> None:
        store, path, size = self._store, self._entry.path, self._entry.size
        is_in_order = first == self._block_start + len(self._block)
        ahead = _BLOCKS_AHEAD if is_in_order and store._remote.prefetch else 0
        starts = range(first, size, store.read_block)[: ahead + 1]
        self._requested = {start: self._requested.get(start) or self._request(start) for start in starts}
        block = store._wait("read", path, self._requested.pop(first))
        if len(block) != min(store.read_block, size - first):
            raise changed(store._address(path))
        # Blocks are separate requests, so a file replaced meanwhile would be read as a mix of both.
        if first and first + len(block) == size:
            now = store.stat(path)
            if not now or now.version != self._entry.version:
                raise changed(store._address(path))
        self._block, self._block_start = block, first

    def _request(self, first: int) -> Future[bytes]:
        end = first + self._store.read_block
        if end >= self._entry.size:
            end = self._entry.size + 1  # A byte past the end shows whether the file has grown.
        return _start(lambda: self._download.read(first, end))

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._block, self._requested = b"", {}
            self._store._tidy(self._download.close)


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
