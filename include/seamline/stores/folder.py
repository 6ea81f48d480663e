"""A folder on this machine, or mounted on it."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from stat import S_ISDIR
from typing import BinaryIO

from seamline.stores.base import Entry, Store


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root

    def list(self, folder: str = "", prefix: str = "") -> Iterator[Entry]:
        try:
            names = os.listdir(self.root / folder)  # noqa: PTH208 - a Path for each name is slow in a big folder
        except (FileNotFoundError, NotADirectoryError):
            return
        for name in names:
            if name.startswith(prefix) and (entry := self.stat(f"{folder}/{name}" if folder else name)):
                yield entry

    def stat(self, path: str) -> Entry | None:
        try:
            status = os.stat(f"{self.root}/{path}")  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return None
        # The change time catches a sender that preserves modification times.
        version = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
        return Entry(
            path, S_ISDIR(status.st_mode), status.st_size, datetime.fromtimestamp(status.st_mtime, UTC), version
        )

    def open(self, path: str) -> BinaryIO:
        return (self.root / path).open("rb")

    @contextmanager
    def create(self, path: str, *, exclusive: bool = False) -> Iterator[BinaryIO]:
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("wb") as file:
                yield file
            if exclusive:
                target.hardlink_to(partial)
            else:
                partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def copy(self, source: str, target: str) -> None:
        (self.root / target).parent.mkdir(parents=True, exist_ok=True)
        try:
            (self.root / target).hardlink_to(self.root / source)
        except OSError:  # Some mounts have no hard links.
            with self.open(source) as original, self.create(target) as duplicate:
                shutil.copyfileobj(original, duplicate)

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            (self.root / path).unlink(missing_ok=True)

    def uri(self, path: str = "") -> str:
        return str(self.root / path)
