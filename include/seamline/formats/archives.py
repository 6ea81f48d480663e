"""Compression and archives, told by their first bytes and unwrapped in any order. Nothing is extracted to disk."""

import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from importlib import import_module
from posixpath import normpath, splitext
from typing import Self

from seamline.errors import DataError
from seamline.formats import limits
from seamline.formats.rows import Member
from seamline.formats.source import Source, damage_to

Read = Callable[[int], bytes]

_COMPRESSIONS = (
    (re.compile(rb"\x1f\x8b"), "gzip", "isal.igzip"),
    (re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"), "bzip2", "bz2"),
    (re.compile(rb"\xfd7zXZ\0"), "xz", "lzma"),
    (re.compile(rb"\x28\xb5\x2f\xfd"), "Zstandard", "backports.zstd"),
)
_WRAPPING_SUFFIXES = re.compile(r"(\.(pgp|gpg|asc|gz|gzip|bz2|xz|zst|zip|tar|tgz))+$")
_THROUGH_ARCHIVE = re.compile(r".*?\.(zip|tar|tgz|gz)(?=/)")
_CLUTTER = re.compile(
    r"(^|/)(__MACOSX/.*|\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini|\.[^/]*\.crc"
    r"|_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|_[^/]*\.manifest\.json)$"
)


def is_clutter(path: str) -> bool:
    """Whether this is something that an operating system or a writer leaves beside the data."""
    return bool(_CLUTTER.search(path))


def unpack(file: Member, name: str) -> Generator[Member, None, None]:
    """The data files within `file`, each to be read before the next is asked for."""
    unpacker = _Unpacker(file)
    yield from unpacker.unwrap(file.source, name, file.path, 0)
    if not unpacker.found:
        if file.reading.members:
            raise DataError("no file in the archive matches `read.members`", "Check it against the archive's list.")
        raise DataError("the archive holds no data files", "Ask the sender for a new copy.")


class _Unpacker:
    def __init__(self, file: Member) -> None:
        self._file = file
        self._unpacked = 0
        self._entries = 0
        self.found = False

    def unwrap(self, source: Source, name: str, path: str, depth: int) -> Iterator[Member]:
        if depth > limits.ARCHIVE_DEPTH:
            raise DataError(f"archives are nested over {limits.ARCHIVE_DEPTH} deep", "Ask for a simpler packing.")
        head = source.head
        if compression := next((each for each in _COMPRESSIONS if each[0].match(head)), None):
            _, kind, module = compression
            with import_module(module).open(source) as inflated:
                yield from self.unwrap(self._layer(inflated.read, kind), name, path, depth + 1)
        elif head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from self._unzip(source, path, depth)
        elif head[257:265] in (b"ustar\x0000", b"ustar  \0") or (head == bytes(512) and ".t" in name.lower()):
            yield from self._each(_tar_entries(source), "tar", path, depth)
        else:
            yield from self._data(source, splitext(_WRAPPING_SUFFIXES.sub("", name.lower()))[1], path)
        # Checksums come last.
        source.drain()

    def _unzip(self, source: Source, path: str, depth: int) -> Iterator[Member]:
        from seamline.formats.zips import is_workbook, open_zip, zip_entries

        with source.as_file() as file, open_zip(file) as archive:
            if is_workbook(archive):
                file.seek(0)
                yield from self._data(Source(file.read, file), ".xlsx", path)
            else:
                yield from self._each(zip_entries(archive, file), "zip", path, depth)

    def _each(self, entries: Iterator[tuple[str, Read]], kind: str, parent: str, depth: int) -> Iterator[Member]:
        for name, read in entries:
            self._entries += 1
            if self._entries > limits.ARCHIVE_MEMBERS:
                raise DataError(f"the archive holds over {limits.ARCHIVE_MEMBERS:,} files", "Ask for it in parts.")
            name = normpath(name.replace("\\", "/")).encode(errors="replace").decode()
            path = f"{parent}/{name}" if parent else name
            if not is_clutter(name) and self._is_chosen(path.lower()):
                yield from self.unwrap(self._layer(read, kind), name, path, depth + 1)

    def _is_chosen(self, path: str) -> bool:
        """An inner archive is opened if a pattern names it, or names a path through it."""
        if not self._file.reading.members:
            return True
        patterns = [pattern.lower().replace("[", "[[]") for pattern in self._file.reading.members]
        patterns += [f"{pattern}/*" for pattern in patterns]
        if _WRAPPING_SUFFIXES.search(path):
            patterns += [found[0] for pattern in patterns if (found := _THROUGH_ARCHIVE.match(pattern))]
        return any(fnmatchcase(path, each) or fnmatchcase(path, f"*/{each}") for each in patterns)

    def _data(self, source: Source, suffix: str, path: str) -> Iterator[Member]:
        self.found = True
        yield replace(self._file, path=path, suffix=suffix, source=source)

    def _layer(self, read: Read, kind: str) -> Source:
        def read_within_limit(size: int) -> bytes:
            with damage_to(kind):
                piece = read(size)
            self._unpacked += len(piece)
            limits.check_expansion(self._file.source.size, self._unpacked)
            return piece

        return Source(read_within_limit)


def _tar_entries(source: Source) -> Iterator[tuple[str, Read]]:
    import tarfile

    class Entry(tarfile.TarInfo):
        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
            try:
                return super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                # tarfile takes a damaged or missing header for the archive's end, which would lose the later files.
                if type(error).__name__ == "EOFHeaderError":
                    raise
                raise tarfile.ReadError from None

    with damage_to("tar"), tarfile.open(fileobj=source, mode="r|", bufsize=1 << 16, tarinfo=Entry) as archive:
        for entry in archive:
            if entry.isfile() and (file := archive.extractfile(entry)):
                yield entry.name, file.read
