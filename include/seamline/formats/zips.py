"""Zip archives, including the Deflate64 that Windows uses for large files."""

import io
import struct
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any, cast
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from seamline import limits
from seamline.errors import DataError
from seamline.formats.streams import Read, damage_to, inflated, pieces_of, reader

_DEFLATE64 = 9
STRONG_METHODS = (_DEFLATE64, ZIP_BZIP2, ZIP_LZMA)
_OTHER_METHODS = {93: "Zstandard", 95: "XZ", 98: "PPMd"}
_ENCRYPTED = 0x1
_INFLATE_STEP = 1 << 11
"""Small, because Deflate64 can expand many thousand times in one call."""
_LOCAL_HEADER = struct.Struct("<26xHH")
_DIRECTORY_BYTES_A_MEMBER = 400


def open_zip(file: IO[bytes]) -> ZipFile:
    with damage_to("zip"):
        bounded = _BoundedReads(file)
        archive = ZipFile(cast(IO[bytes], bounded))
    bounded.is_opening = False
    if len(archive.infolist()) > limits.ARCHIVE_MEMBERS:
        raise limits.too_many_members()
    return archive


class _BoundedReads:
    """A file that will not give ZipFile a huge directory, which it reads whole before it can say how long that is."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.is_opening = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        if self.is_opening and size > limits.ARCHIVE_MEMBERS * _DIRECTORY_BYTES_A_MEMBER:
            raise limits.too_many_members()
        return self._file.read(size)


def is_workbook(archive: ZipFile) -> bool:
    names = archive.namelist()
    if "xl/workbook.bin" in names or ("mimetype" in names and "content.xml" in names):
        raise DataError("this is an .xlsb or OpenDocument file", "Save it as .xlsx or CSV.")
    return "xl/workbook.xml" in names


class ZipEntry:
    """A file in a zip. It is opened at its first read, so that one which is passed over cannot fail."""

    def __init__(self, archive: ZipFile, file: IO[bytes], entry: ZipInfo) -> None:
        self._archive = archive
        self._file = file
        self._entry = entry
        self._read: Read | None = None

    def read(self, size: int) -> bytes:
        self._read = self._read or self._open()
        return self._read(size)

    def _open(self) -> Read:
        name, method = self._entry.filename, self._entry.compress_type
        if self._entry.flag_bits & _ENCRYPTED:
            raise DataError(f"`{name}` in the zip has a password", "Ask the sender to use PGP instead.")
        if method in (ZIP_STORED, ZIP_DEFLATED):
            return self._archive.open(self._entry).read
        if method not in STRONG_METHODS:
            raise DataError(
                f"`{name}` in the zip is compressed with {_OTHER_METHODS.get(method, f'method {method}')}",
                "Ask the sender to use Deflate, the usual method.",
            )
        # ZipFile lacks Deflate64, and puts no bound on what one read of the other two unpacks to.
        return reader(self._checked(self._unpacked()))

    def _unpacked(self) -> Iterator[bytes]:
        self._file.seek(self._entry.header_offset)
        self._file.seek(sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
        packed = pieces_of(self._file.read, self._entry.compress_size, _INFLATE_STEP)
        if self._entry.compress_type == _DEFLATE64:
            return _inflate64(packed)
        if self._entry.compress_type == ZIP_BZIP2:
            from bz2 import BZ2Decompressor

            return inflated(BZ2Decompressor(), packed)
        from lzma import FORMAT_ALONE, LZMADecompressor

        # Zip's header is a version, a length and five bytes of settings. An .lzma file's is those and the size.
        first = next(packed)
        as_a_file = first[4:9] + self._entry.file_size.to_bytes(8, "little") + first[9:]
        return inflated(LZMADecompressor(FORMAT_ALONE), chain([as_a_file], packed))

    def _checked(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        checksum = size = 0
        for piece in pieces:
            checksum, size = zlib.crc32(piece, checksum), size + len(piece)
            if size > self._entry.file_size:
                break
            yield piece
        if (checksum, size) != (self._entry.CRC, self._entry.file_size):
            raise BadZipFile


def _inflate64(packed: Iterator[bytes]) -> Iterator[bytes]:
    from inflate64 import Inflater

    inflate = Inflater().inflate
    # inflate64 never frees what it is given, so it is given the same buffer each time.
    buffer = bytearray(_INFLATE_STEP)
    for piece in packed:
        if len(piece) == len(buffer):
            buffer[:] = piece
        yield inflate(buffer if len(piece) == len(buffer) else piece)
