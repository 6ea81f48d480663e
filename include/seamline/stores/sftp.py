"""An SFTP server. Everything goes through one SFTP channel, and nothing needs a shell: partners allow no more."""

import stat
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from seamline.config.locations import Location
from seamline.connections import Connections
from seamline.errors import ConfigError
from seamline.stores.base import Entry, partial_name
from seamline.stores.remote import PAGE, Download, Info, RemoteStore, Upload

T = TypeVar("T")

# The largest request that every server must accept.
_SAFE_REQUEST = 32 * 1024


class SftpStore(RemoteStore):
    read_block = 1 << 20
    write_block = 4 << 20

    def __init__(self, location: Location, connections: Connections, *, rename: bool, writer: str) -> None:
        super().__init__(location, connections)
        self._renames = rename
        self._writer = writer

    def _run(self, work: Callable[[Any], Awaitable[T]]) -> T:
        """Give `work` asyncssh's client: sshfs alone would fall back on a shell, and open a file for each block."""
        from fsspec.asyn import sync
        from sshfs.utils import wrap_exceptions

        async def run() -> T:
            async with self._fs._pool.get() as channel:
                return await work(channel)

        result: T = sync(self._fs.loop, wrap_exceptions(run))
        return result

    def _full(self, path: str) -> str:
        full = super()._full(path)
        return "." + full[2:] if f"{full}/".startswith("/~/") else full

    def _listing(self, folder: str, prefix: str) -> Iterator[Info]:
        names = None

        async def next_page(channel: Any) -> list[Any]:
            nonlocal names
            names = names or channel.scandir(self._full(folder))
            page = []
            async for name in names:
                page.append(name)
                if len(page) == PAGE:
                    break
            return page

        with suppress(FileNotFoundError, NotADirectoryError):
            while page := self._run(next_page):
                yield from self._resolved(folder, [name for name in page if name.filename.startswith(prefix)])

    def _resolved(self, folder: str, names: list[Any]) -> Iterator[Info]:
        parent = self._full(folder).rstrip("/")
        for name in names:
            path = f"{parent}/{name.filename}"
            mode = name.attrs.permissions
            if mode is None or stat.S_ISLNK(mode):
                with suppress(FileNotFoundError, PermissionError):  # It leads nowhere that we can go.
                    yield self._fs.info(path) | {"name": path}
            else:
                yield self._fs._decode_attributes(name.attrs) | {"name": path}

    def _describe(self, path: str, info: Info) -> Entry:
        modified = info["mtime"]
        return Entry(path, False, info["size"], modified, f"{info['size']}-{modified and int(modified.timestamp())}")

    def _open(self, path: str, mode: str) -> Any:
        pace = {} if self._remote.prefetch else {"block_size": _SAFE_REQUEST, "max_requests": 1}
        return self._run(lambda channel: channel.open(self._full(path), mode, **pace))

    def _download(self, path: str, version: str = "") -> Download:
        file = self._open(path, "rb")

        async def read(first: int, end: int) -> bytes:
            block = b""
            # A server may answer with less than was asked for.
            while len(block) < end - first and (more := await file.read(end - first - len(block), first + len(block))):
                block += more
            return block

        return Download(
            lambda first, end: self._run(lambda _: read(first, end)), lambda: self._run(lambda _: file.close())
        )

    def _upload(self, path: str, *, exclusive: bool) -> Upload:
        name = partial_name(path, self._writer) if self._renames else path
        mode = "xb" if exclusive else "wb"
        try:
            file = self._open(name, mode)
        except FileNotFoundError:
            self._fs.makedirs(self._full(path.rpartition("/")[0]), exist_ok=True)
            file = self._open(name, mode)

        async def publish(channel: Any) -> None:
            # Nothing is checked afterwards: a partner may take the file away at once.
            await file.close()
            if self._renames:
                await _rename(channel, self._full(name), self._full(path), exclusive=exclusive)

        async def abandon(channel: Any) -> None:
            # Removed while still open, so that a server that acts on closed files never sees it.
            with suppress(Exception):
                await channel.remove(self._full(name))
                await file.close()
                return
            await file.close()
            await channel.remove(self._full(name))

        return Upload(
            lambda block: self._run(lambda _: file.write(block)), lambda: self._run(publish), lambda: self._run(abandon)
        )

    def discard_unfinished(self, paths: Iterable[str]) -> None:
        if self._renames:
            with suppress(ConfigError):  # A partner may forbid deleting. Writing the file again replaces it.
                self.delete([partial_name(path, self._writer) for path in paths])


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
