"""Opens an Excel workbook so that openpyxl, which has no limits and expands entities, sees only XML within ours."""

import io
from collections.abc import Callable
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from openpyxl.reader.excel import ExcelReader

from seamline import limits
from seamline.formats.xml_rows import safe_parser

RATIO = 100
ALLOWANCE = 32 << 20
"""Lower than for other files: a workbook's texts are all held in memory, and its cells' addresses pack badly."""
LAST_ROW = 1_048_576
_CELLS_IN_A_ROW = 16_384
_STEP = 1 << 18


def open_workbook(file: IO[bytes], expansion: limits.Expansion) -> Any:
    reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
    reader.archive = _Archive(file)
    if sum(each.file_size for each in reader.archive.infolist()) > ALLOWANCE + RATIO * expansion.packed():
        raise limits.expands_too_far(RATIO)
    if any(each.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for each in reader.archive.infolist()):
        raise BadZipFile
    reader.read()
    return reader.wb


class _Archive(ZipFile):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._sound: set[str | ZipInfo] = set()

    def open(self, name: str | ZipInfo, *_: Any, **__: Any) -> IO[bytes]:
        part = super().open(name)
        return part if name in self._sound else io.BufferedReader(_Part(part, lambda: self._sound.add(name)))


class _Part(io.RawIOBase):
    """Parses each piece before it hands it on."""

    def __init__(self, part: IO[bytes], when_sound: Callable[[], None]) -> None:
        self._part, self._when_sound = part, when_sound
        self._parser = safe_parser(None)
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._depth = self._cells = self._since_row = 0
        self._in_row = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._part.read(min(len(buffer), _STEP))
        self._since_row += len(piece)
        if self._since_row > limits.ROW_BYTES:
            raise limits.LimitError(
                f"a row of the workbook, or its styles, take over {limits.ROW_BYTES >> 20} MiB",
                "Save the sheet as CSV.",
            )
        self._parser.Parse(piece)
        if not piece:
            self._when_sound()
        buffer[: len(piece)] = piece
        return len(piece)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth == 4:
            self._cells += 1
            if self._cells > _CELLS_IN_A_ROW and self._in_row:
                limits.check_width(self._cells)
        elif self._depth == 3:
            self._cells, self._in_row = 0, tag.rpartition(":")[2] == "row"
        elif self._depth > limits.NESTING:
            raise limits.too_deep()
        # openpyxl would make up every row before this one.
        if tag.endswith("row") and float(attributes.get("r", 0)) > LAST_ROW:
            raise limits.LimitError(f"a sheet goes past row {LAST_ROW:,}, Excel's last", "Ask for the data as CSV.")

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if (self._depth == 2 and self._in_row) or (self._depth == 1 and tag.rpartition(":")[2] == "si"):
            self._since_row = 0
