"""Zip archives, including the Deflate64 that Windows uses for large files."""

import io
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from seamline.errors import DataError
from seamline.formats.source import damage_to

_DEFLATE64 = 9
_SUPPORTED_METHODS = (0, 8, _DEFLATE64, 12, 14)
_OTHER_METHODS = {93: "Zstandard", 95: "XZ", 98: "PPMd"}
_ENCRYPTED = 0x1
_INFLATE_STEP = 1 << 13
"""Small, because Deflate64 can expand many thousand times in one call."""
_LOCAL_HEADER = struct.Struct("<26xHH")


def open_zip(file: IO[bytes]) -> ZipFile:
    with damage_to("zip"):
        return ZipFile(file)


def is_workbook(archive: ZipFile) -> bool:
    names = archive.namelist()
    if "xl/workbook.bin" in names or ("mimetype" in names and "content.xml" in names):
        raise DataError("this is an .xlsb or OpenDocument file", "Save it as .xlsx or CSV.")
    return "xl/workbook.xml" in names


def zip_entries(archive: ZipFile, file: IO[bytes]) -> Iterator[tuple[str, Callable[[int], bytes]]]:
    for entry in archive.infolist():
        if not entry.filename.endswith(("/", "\\")):
            yield entry.filename, _Entry(archive, file, entry).read


class _Entry:
    """Opened at its first read, so that one which is passed over cannot fail."""

    def __init__(self, archive: ZipFile, file: IO[bytes], entry: ZipInfo) -> None:
        self._archive = archive
        self._file = file
        self._entry = entry
        self._read: Callable[[int], bytes] | None = None

    def read(self, size: int) -> bytes:
        self._read = self._read or self._open()
        return self._read(size)

    def _open(self) -> Callable[[int], bytes]:
        name, method = self._entry.filename, self._entry.compress_type
        if self._entry.flag_bits & _ENCRYPTED:
            raise DataError(f"`{name}` in the zip has a password", "Ask the sender to use PGP instead.")
        if method not in _SUPPORTED_METHODS:
            raise DataError(
                f"`{name}` in the zip is compressed with {_OTHER_METHODS.get(method, f'method {method}')}",
                "Ask the sender to use Deflate, the usual method.",
            )
        if method == _DEFLATE64:
            return _reader(self._inflate64())
        return self._archive.open(self._entry).read

    def _inflate64(self) -> Iterator[bytes]:
        from inflate64 import Inflater

        checksum = size = 0
        for piece in map(Inflater().inflate, self._compressed()):
            checksum, size = zlib.crc32(piece, checksum), size + len(piece)
            yield piece
        if (checksum, size) != (self._entry.CRC, self._entry.file_size):
            raise BadZipFile

    def _compressed(self) -> Iterator[bytes | bytearray]:
        self._file.seek(self._entry.header_offset)
        self._file.seek(sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
        # inflate64 never frees what it is given, so it is given the same buffer each time.
        buffer = bytearray(_INFLATE_STEP)
        left = self._entry.compress_size
        while len(piece := self._file.read(min(left, _INFLATE_STEP))) == _INFLATE_STEP:
            left -= _INFLATE_STEP
            buffer[:] = piece
            yield buffer
        yield piece


def _reader(pieces: Iterator[bytes]) -> Callable[[int], bytes]:
    held = io.BytesIO()

    def read(size: int) -> bytes:
        nonlocal held
        if piece := held.read(size):
            return piece
        held = io.BytesIO(next(filter(None, pieces), b""))
        return held.read(size)

    return read
