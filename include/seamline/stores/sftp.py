"""An SFTP server. Everything goes through one SFTP channel, and nothing needs a shell: partners allow no more."""

import stat
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

from fsspec.asyn import get_loop, sync

from seamline.config.locations import Location
from seamline.connections import Connections
from seamline.errors import ConfigError
from seamline.stores.base import Entry, partial_name
from seamline.stores.failures import builtin_errors
from seamline.stores.remote import PAGE, Download, RemoteStore, Upload

T = TypeVar("T")

# The largest request that every server must accept.
_SAFE_REQUEST = 32 * 1024


class SftpStore(RemoteStore):
    """Its client is asyncssh's SFTPClient."""

    read_block = 1 << 20
    write_block = 4 << 20

    def __init__(self, location: Location, connections: Connections, *, rename: bool, writer: str) -> None:
        super().__init__(location, connections)
        self._renames = rename
        self._writer = writer

    def _full(self, path: str) -> str:
        full = super()._full(path)
        return "." + full[2:] if f"{full}/".startswith("/~/") else full

    def _list(self, folder: str, prefix: str) -> Iterator[Entry]:
        parent = self._full(folder)
        names = self._client.scandir(parent)

        async def next_page() -> list[Any]:
            page: list[Any] = []
            while len(page) < PAGE and (name := await anext(names, None)):
                page.append(name)
            return page

        with suppress(FileNotFoundError):
            while page := _run(next_page()):
                for name in page:
                    if name.filename.startswith(prefix) and (entry := self._resolve(parent, name)):
                        yield entry

    def _resolve(self, parent: str, name: Any) -> Entry | None:
        """What a listed name stands for, or None for a link that leads nowhere that we can go."""
        from asyncssh import SFTPPermissionDenied

        if name.attrs.permissions is not None and not stat.S_ISLNK(name.attrs.permissions):
            return _entry(name.filename, name.attrs)
        with suppress(FileNotFoundError, SFTPPermissionDenied):
            return _entry(name.filename, _run(self._client.stat(f"{parent.rstrip('/')}/{name.filename}")))
        return None

    def _stat(self, path: str) -> Entry | None:
        with suppress(FileNotFoundError):
            return _entry(path, _run(self._client.stat(self._full(path))))
        return None

    def _open(self, path: str, mode: str) -> Any:
        pace = {} if self._remote.prefetch else {"block_size": _SAFE_REQUEST, "max_requests": 1}
        return _run(self._client.open(self._full(path), mode, **pace))

    def _download(self, path: str) -> Download:
        file = self._open(path, "rb")

        async def read(first: int, end: int) -> bytes:
            block = b""
            # A server may answer with less than was asked for.
            while len(block) < end - first and (more := await file.read(end - first - len(block), first + len(block))):
                block += more
            return block

        return Download(lambda first, end: _run(read(first, end)), lambda: _run(file.close()))

    def _upload(self, path: str, *, exclusive: bool) -> Upload:
        name = partial_name(path, self._writer) if self._renames else path
        mode = "xb" if exclusive else "wb"
        try:
            file = self._open(name, mode)
        except FileNotFoundError:
            _run(self._client.makedirs(self._full(path.rpartition("/")[0]), exist_ok=True))
            file = self._open(name, mode)

        def publish(block: bytes) -> None:
            _run(file.write(block))
            # Nothing is checked afterwards: a partner may take the file away at once.
            _run(file.close())
            if self._renames:
                _run(_rename(self._client, self._full(name), self._full(path), exclusive=exclusive))

        def abandon() -> None:
            try:
                # Removed while still open, so that a server that acts on closed files never sees it.
                self._delete(name)
            except Exception:  # Some servers cannot remove an open file.
                _run(file.close())
                self._delete(name)
            else:
                _run(file.close())

        return Upload(lambda block: _run(file.write(block)), publish, abandon)

    def _delete(self, path: str) -> None:
        _run(self._client.remove(self._full(path)))

    def discard_unfinished(self, paths: Iterable[str]) -> None:
        if self._renames:
            with suppress(ConfigError):  # A partner may forbid deleting. Writing the file again replaces it.
                self.delete([partial_name(path, self._writer) for path in paths])


def _run(request: Awaitable[T]) -> T:
    """Wait for a request on the event loop that the connection was made on."""

    async def answer() -> T:
        return await request

    with builtin_errors():
        result: T = sync(get_loop(), answer)
    return result


def _entry(path: str, attributes: Any) -> Entry:
    if stat.S_ISDIR(attributes.permissions or 0):
        return Entry(path, is_folder=True)
    modified = None if attributes.mtime is None else datetime.fromtimestamp(attributes.mtime, UTC)
    return Entry(path, False, attributes.size, modified, f"{attributes.size}-{attributes.mtime}")


async def _rename(channel: Any, source: str, target: str, *, exclusive: bool) -> None:
    from asyncssh import SFTPFailure, SFTPFileAlreadyExists, SFTPNoSuchFile, SFTPOpUnsupported, SFTPPermissionDenied

    try:
        if not exclusive:
            with suppress(SFTPOpUnsupported):
                await channel.posix_rename(source, target)
                return
        try:
            await channel.rename(source, target)
        except (SFTPFailure, SFTPFileAlreadyExists):
            # SFTP's own rename never replaces a file.
            if not await channel.exists(target):
                raise
            if exclusive:
                raise FileExistsError(target) from None
            await channel.remove(target)
            await channel.rename(source, target)
    except (SFTPNoSuchFile, SFTPOpUnsupported, SFTPPermissionDenied) as error:
        raise ConfigError(
            "the server took the upload away before it had its name"
            if isinstance(error, SFTPNoSuchFile)
            else "the server does not let an upload be renamed",
            "Set `rename: false` on the destination, to write files straight to their names.",
        ) from None
