"""Compression and archives. They record no time or owner, so the same rows always give the same bytes."""

import io
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, NamedTuple, cast

from isal import igzip

from seamline.config.export_paths import Packing

# The earliest time that zip can record; tar warns about times near zero.
_TAR_TIME = 315_532_800
_BLOCK = 1 << 20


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
