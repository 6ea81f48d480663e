"""What buckets and SFTP servers share: deadlines, located errors, and reads and writes that stream."""

from __future__ import annotations

import io
import shutil
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from threading import Lock
from typing import Any, BinaryIO, ClassVar, NamedTuple, TypeVar

from fsspec import AbstractFileSystem

from seamline.config.locations import Location
from seamline.connections import Connections
from seamline.errors import ConfigError, SeamlineError, TransientError
from seamline.stores.base import Answer, Entry, Item, Store, changed, inside, join
from seamline.stores.failures import explain
from seamline.stores.streams import BlockReader, BlockWriter, start

T = TypeVar("T")
Info = dict[str, Any]
"""A file or a folder, as fsspec describes it."""

PAGE = 1000
_BLOCKS_AHEAD = 3
_BUFFER = 1 << 20
_REQUESTS_AT_ONCE = 16


class Download(NamedTuple):
    read: Callable[[int, int], bytes]
    """The bytes from a start to an end; fewer if the file ends first."""
    close: Callable[[], object] = lambda: None


class Upload(NamedTuple):
    write: Callable[[bytes], object]
    publish: Callable[[], object]
    abandon: Callable[[], object]


class RemoteStore(Store):
    """Subclasses make the requests, which may raise anything and hang for ever."""

    read_block: ClassVar[int]
    write_block: ClassVar[int]

    def __init__(self, location: Location, connections: Connections) -> None:
        self._location = location
        self._connect = partial(connections.remote, location.scheme, location.connection)
        self._remote = self._connect()
        self._is_broken = False
        self._reconnecting = Lock()

    @abstractmethod
    def _listing(self, folder: str, prefix: str) -> Iterator[Info]:
        """What is directly in `folder`. It may ignore `prefix`."""

    @abstractmethod
    def _describe(self, path: str, info: Info) -> Entry: ...

    @abstractmethod
    def _download(self, path: str, version: str = "") -> Download:
        """A store that `checks_versions` refuses the blocks of any other version."""

    @abstractmethod
    def _upload(self, path: str, *, exclusive: bool) -> Upload: ...

    @property
    def _fs(self) -> AbstractFileSystem:
        return self._remote.filesystem

    def _info(self, path: str) -> Info:
        info: Info = self._fs.info(self._full(path))
        return info

    def list(self, folder: str = "", prefix: str = "") -> Iterator[Entry]:
        listing = self._listing(inside(folder), prefix)
        parent = self._full(folder).rstrip("/") + "/"
        # A folder may be listed as a stub and as a prefix, and SFTP may repeat a name while its folder changes.
        seen = set()
        while page := self._request("list", folder, lambda: tuple(islice(listing, PAGE))):
            for info in page:
                name, is_folder = info["name"][len(parent) :].removesuffix("/"), _is_folder(info)
                # The empty name is the folder's own stub.
                if name in ("", ".", "..") or not name.startswith(prefix) or (name, is_folder) in seen:
                    continue
                seen.add((name, is_folder))
                path = join(folder, name)
                yield Entry(path, is_folder=True) if is_folder else self._describe(path, info)

    def stat(self, path: str) -> Entry | None:
        try:
            info = self._request("read", path, lambda: self._info(path))
        except FileNotFoundError:
            return None
        return Entry(path, is_folder=True) if _is_folder(info) else self._describe(path, info)

    def open(self, path: str) -> BinaryIO:
        entry = self.stat(path)
        if not entry or entry.is_folder:
            raise FileNotFoundError(self._address(path))
        return self._open_listed(entry)

    def _open_listed(self, entry: Entry) -> BinaryIO:
        path = entry.path
        download = self._request("read", path, lambda: self._download(path, entry.version))

        def request(first: int, end: int) -> Callable[[], bytes]:
            # A byte past the end shows whether the file has grown.
            future = start(lambda: download.read(first, end + (end == entry.size)))
            return lambda: self._checked(entry, first, end, self._wait("read", path, future))

        ahead = _BLOCKS_AHEAD if self._remote.prefetch else 0
        reader = BlockReader(entry.size, self.read_block, ahead, request, lambda: self._tidy(download.close))
        return io.BufferedReader(reader)

    def _checked(self, entry: Entry, first: int, end: int, block: bytes) -> bytes:
        # Blocks are separate requests, so a file replaced meanwhile would be read as a mix of both.
        may_be_a_mix = first and end == entry.size and not self.checks_versions
        if len(block) != end - first or (may_be_a_mix and self._version(entry.path) != entry.version):
            raise changed(self._address(entry.path))
        return block

    def _version(self, path: str) -> str | None:
        return entry.version if (entry := self.stat(path)) else None

    @contextmanager
    def create(self, path: str, *, exclusive: bool = False) -> Iterator[BinaryIO]:
        if exclusive and self.stat(path):
            raise FileExistsError(self._address(path))
        upload = self._write(path, lambda: self._upload(path, exclusive=exclusive))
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
                self._request("delete", path, lambda: self._fs.rm_file(self._full(path)))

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
        with self._reconnecting:
            if self._is_broken:
                self._remote, self._is_broken = self._connect(), False
        return self._wait(verb, path, start(work))

    def _wait(self, verb: str, path: str, future: Future[T]) -> T:
        try:
            return future.result(self._remote.timeout)
        except (FileNotFoundError, NotADirectoryError):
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
        """Its failure must not hide the real one, and a server that has stalled is not waited for twice."""
        if sys.is_finalizing():  # No thread can start any more.
            return
        with suppress(Exception):
            start(work).result(1 if self._is_broken else self._remote.timeout)


def _is_folder(info: Info) -> bool:
    """By type or name, never by size: an empty file is a file."""
    return bool(info["type"] == "directory" or info["name"].endswith("/"))
