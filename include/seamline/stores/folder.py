"""A folder on this machine, or mounted on it."""

import errno
import fcntl
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from stat import S_IMODE, S_ISDIR, S_ISREG, S_ISVTX
from threading import Lock
from typing import BinaryIO

from seamline.errors import DISK_FULL, ConfigError, DataError, SeamlineError, TransientError
from seamline.stores.base import Entry, Store, inside, join, partial_name

_ABSENT = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP}
_FORBIDDEN = {errno.EACCES, errno.EPERM, errno.EROFS}
_BAD_PATH = {*_ABSENT, errno.EEXIST, errno.EISDIR, errno.ENAMETOOLONG, errno.EINVAL}
# A file system's journal serves flushes that wait together with one write.
_SYNC_THREADS = 16
_GROUP_AND_OTHERS = 0o077


class FolderStore(Store):
    def __init__(self, root: Path, *, writer: str = "", private: bool = False) -> None:
        self.root = root
        self._writer = writer
        self._withheld = _GROUP_AND_OTHERS if private else 0
        self._unsynced: deque[str] = deque()
        self._syncing = Lock()

    def list(self, folder: str = "", prefix: str = "") -> Iterator[Entry]:
        try:
            names = os.listdir(self.uri(folder))  # noqa: PTH208 - a Path for each name is slow in a big folder
        except OSError as error:
            if error.errno in _ABSENT:
                return
            raise self._failure(error, "list", folder) from None
        for name in names:
            if name.startswith(prefix) and (entry := self._entry(join(folder, name))):
                yield entry

    def stat(self, path: str) -> Entry | None:
        return self._entry(inside(path))

    def _entry(self, path: str) -> Entry | None:
        try:
            status = os.stat(f"{self.root}/{path}")  # noqa: PTH116
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise self._failure(error, "read", path) from None
        if not S_ISREG(status.st_mode):
            return Entry(path, is_folder=True) if S_ISDIR(status.st_mode) else None
        # The change time catches a sender that preserves modification times.
        version = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
        return Entry(path, False, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC), version)

    def open(self, path: str) -> BinaryIO:
        # The ledger and the messages are UTF-8, and could not hold any other name.
        if (shown := os.fsencode(path).decode(errors="replace")) != path:
            raise DataError("the file's name is not UTF-8", "Rename it.", file=shown)
        try:
            return self._path(path).open("rb")
        except OSError as error:
            if error.errno in _ABSENT or error.errno == errno.EISDIR:
                raise FileNotFoundError(self.uri(path)) from None
            raise self._failure(error, "read", path) from None

    @contextmanager
    def create(self, path: str, *, exclusive: bool = False) -> Iterator[BinaryIO]:
        target, partial = self._path(path), self._path(partial_name(path, self._writer))
        with self._explained("write", path):
            self._make_folder(target.parent)
            if self._writer:
                partial.unlink(missing_ok=True)
            file = open(partial, "xb", opener=self._open_descriptor)  # noqa: SIM115 - closed below
        try:
            try:
                yield file
            except OSError as error:
                # Any other kind may come from something else that the block does.
                if error.errno in DISK_FULL:
                    raise self._failure(error, "write", path) from None
                raise
            with self._explained("write", path):
                file.close()
                is_placed = _place(partial, target, exclusive=exclusive)
            if not is_placed:
                raise FileExistsError(self.uri(path))
            self._unsynced.append(path)
        finally:
            with suppress(OSError):
                file.close()
            with suppress(OSError):
                partial.unlink()

    def copy(self, source: str, target: str) -> None:
        try:
            self._make_folder(self._path(target).parent)
            self._path(target).hardlink_to(self._path(source))
            self._unsynced.append(target)
        except OSError:  # Some mounts have no hard links.
            with self.open(source) as original, self.create(target) as duplicate:
                shutil.copyfileobj(original, duplicate)

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            with self._explained("delete", path), suppress(FileNotFoundError, NotADirectoryError):
                self._path(path).unlink()

    def discard_unfinished(self, paths: Iterable[str]) -> None:
        self.delete([partial_name(path, self._writer) for path in paths])

    def protect(self, folder: str) -> None:
        # Some mounts have no modes, and a volume's top folder may belong to root.
        paths = [self.root / each for each in (Path(folder), *Path(folder).parents)]
        if folder:
            with suppress(OSError):
                paths += self._path(folder).iterdir()
        for path in paths:
            with suppress(OSError):
                mode = path.stat().st_mode
                if mode & self._withheld and not mode & S_ISVTX:  # A sticky folder, like /tmp, is everybody's.
                    path.chmod(S_IMODE(mode) & ~self._withheld)

    @contextmanager
    def lock_file(self, path: str) -> Iterator[Callable[[], bool]]:
        """Gives a function that tries once to lock the file. The lock ends with the block, or with the process."""

        def take() -> bool:
            with self._explained("lock", path), suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        with self._explained("lock", path):
            self._make_folder(self._path(path).parent)
            file = open(self._path(path), "a+b", opener=self._open_descriptor)  # noqa: SIM115 - closed below
        with file:
            yield take

    def delete_folder(self, folder: str) -> None:
        with self._explained("delete", folder), suppress(FileNotFoundError):
            shutil.rmtree(self._path(folder))

    def sync(self, *, skip: tuple[str, ...] = ()) -> None:
        with self._syncing, self._explained("write", ""):
            written = {self._unsynced.popleft() for _ in range(len(self._unsynced))}
            files = {path for path in written if not path.startswith(skip)}
            self._unsynced.extend(written - files)
            parents = {Path(file).parent for file in files}
            folders = {str(folder) for parent in parents for folder in (parent, *parent.parents)}
            paths = [self.root / path for path in files | folders]
            with ThreadPoolExecutor(_SYNC_THREADS) as pool:
                try:
                    # For a single file, as a stream writes many times a second, threads cost more than they save.
                    tuple(pool.map(_flush, paths) if len(files) > 1 else map(_flush, paths))
                except OSError:
                    self._unsynced.extend(files)  # Another thread may have written some, and its sync must fail too.
                    raise

    def uri(self, path: str = "") -> str:
        return str(self._path(path))

    def _path(self, path: str) -> Path:
        return self.root / inside(path)

    def _make_folder(self, folder: Path) -> None:
        """Make a folder and its parents. `mkdir(parents=True)` would give the mode to the last folder only."""
        if not folder.is_dir():
            self._make_folder(folder.parent)
            folder.mkdir(0o777 & ~self._withheld, exist_ok=True)

    def _open_descriptor(self, path: str, flags: int) -> int:
        return os.open(path, flags, 0o666 & ~self._withheld)

    @contextmanager
    def _explained(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(error, verb, path) from None

    def _failure(self, error: OSError, verb: str, path: str) -> SeamlineError:
        cause, file = f"cannot {verb} this: {error.strerror}", self.uri(path)
        if error.errno in _FORBIDDEN:
            return ConfigError(cause, "Give the user that runs Seamline access to it.", file=file)
        if error.errno == errno.ENOENT and verb == "write":  # Its folder was made a moment ago.
            return TransientError("its folder was removed meanwhile, as by another run", "Run again.", file=file)
        if error.errno in _BAD_PATH:
            return ConfigError(cause, "Correct the path, or move what is in its way.", file=file)
        remedy = "Free some space and run again." if error.errno in DISK_FULL else "Run again."
        return TransientError(cause, remedy, file=file)


def _place(partial: Path, target: Path, *, exclusive: bool) -> bool:
    """Give a finished file its name. Return False if it is `exclusive` and the name is taken."""
    if not exclusive:
        partial.replace(target)
        return True
    _flush(partial)  # A file that is written only once could never be repaired.
    try:
        target.hardlink_to(partial)
    except FileExistsError:
        return False
    return True


def _flush(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, PermissionError):  # A partner's folder may let us write, and not read.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some mounts cannot flush a folder.
            raise
    finally:
        os.close(descriptor)
