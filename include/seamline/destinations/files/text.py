"""Delimited text, JSON and NDJSON: formats in which a row's bytes do not depend on the rows around it."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, cast

import polars as pl

from seamline.config.exports import DELIMITERS, Export
from seamline.destinations.cells import DATETIME_FORMAT, as_text, flatten, guard_formulas, without_binary
from seamline.engine import hand_over
from seamline.errors import DataError

# No number or date holds one of these, so polars' own quoting is enough.
_PLAIN_DELIMITERS = (",", "\t", "|", ";")
_BYTES_HANDED_OVER = 1 << 20


class Lines(io.RawIOBase):
    """Encoded rows, kept in the pieces that polars wrote: gathering them in one buffer is much slower."""

    def __init__(self, guarded: int = 0) -> None:
        self.pieces: list[bytes] = []
        self.guarded = guarded

    def write(self, piece: Any) -> int:
        self.pieces.append(bytes(piece))
        return len(piece)

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))


class TextFormat(ABC):
    """A file is `head`, then lines with `joint` between them, then `tail`."""

    head = b""
    joint = b""
    tail = b""

    @abstractmethod
    def lines(self, frame: pl.DataFrame) -> Lines: ...

    def write(self, frames: Iterable[pl.DataFrame], sink: BinaryIO) -> int:
        return self.write_lines(map(self.lines, frames), sink)

    def write_lines(self, chunks: Iterable[Lines], sink: BinaryIO) -> int:
        guarded = 0

        def blocks() -> Iterator[list[bytes]]:
            """The lines, about a megabyte at a time, so that another thread writes some while more are encoded."""
            nonlocal guarded
            pieces, size = [self.head], 0
            for index, chunk in enumerate(chunks):
                pieces += [self.joint, *chunk.pieces] if index else chunk.pieces
                guarded += chunk.guarded
                if (size := size + chunk.size) >= _BYTES_HANDED_OVER:
                    yield pieces
                    pieces, size = [], 0
            yield [*pieces, self.tail]

        hand_over(blocks(), sink.writelines)
        return guarded


class Ndjson(TextFormat):
    def lines(self, frame: pl.DataFrame) -> Lines:
        lines = Lines()
        without_binary(frame).write_ndjson(cast(BinaryIO, lines))
        return lines


class Json(Ndjson):
    head, joint, tail = b"[\n", b",\n", b"\n]\n"

    def lines(self, frame: pl.DataFrame) -> Lines:
        lines = super().lines(frame)
        *others, last = filter(None, lines.pieces)
        lines.pieces = [piece.replace(b"\n", self.joint) for piece in (*others, last[:-1])]
        return lines


class Delimited(TextFormat):
    def __init__(self, export: Export, columns: list[str], *, exact: bool) -> None:
        self._delimiter = export.delimiter or DELIMITERS[export.layout.format]
        self._quoting = export.quoting
        self._line_end = "\r\n" if export.line_end == "crlf" else "\n"
        self._exact = exact
        if export.header:
            self.head = b"".join(self.lines(pl.DataFrame([columns], schema=columns, orient="row")).pieces)

    def lines(self, frame: pl.DataFrame) -> Lines:
        frame, guarded = (frame, 0) if self._exact else guard_formulas(frame)
        # Times are in UTC, and are quicker to write with no zone.
        frame = without_binary(flatten(frame)).with_columns(pl.col(pl.Datetime("us", "UTC")).dt.replace_time_zone(None))
        native = self._quoting == "minimal" and self._delimiter in _PLAIN_DELIMITERS and frame.width > 1
        lines = Lines(guarded)
        (frame if native else self._joined(frame)).write_csv(
            cast(BinaryIO, lines),
            include_header=False,
            separator=self._delimiter if native else ",",
            line_terminator=self._line_end,
            quote_style="necessary" if native else "never",
            datetime_format=DATETIME_FORMAT,
        )
        return lines

    def _joined(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Each row as one text, for the settings that polars' writer lacks."""
        # A lone empty cell would make a blank line, which readers skip.
        null = '""' if self._quoting == "all" or (frame.width == 1 and self._quoting != "none") else ""
        cells = [self._quoted(values).fill_null(null) for values in frame]
        return pl.select(pl.concat_str([pl.lit(cell) for cell in cells], separator=self._delimiter))

    def _quoted(self, values: pl.Series) -> pl.Series:
        text = as_text(values)
        special = text.str.contains_any([*self._delimiter, "\r", "\n"])
        if self._quoting == "none":
            if special.any():
                raise DataError(
                    f"the column `{values.name}` holds the delimiter or a line end, which would break its row",
                    "Remove `quoting: none`, choose another delimiter, or clean the column in a query.",
                )
            return text
        quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
        if self._quoting == "minimal" or (self._quoting == "non_numeric" and values.dtype.is_numeric()):
            return quoted.zip_with(special | text.str.contains('"', literal=True) | (text == ""), text)
        return quoted
