"""Cuts rows into files: by the columns that the path names, and then by the export's limits on rows and size."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import partial
from itertools import count
from sys import maxsize
from typing import Any, BinaryIO
from urllib.parse import quote

import polars as pl

from seamline.config.export_paths import COLUMN, Packing, PathLayout
from seamline.config.templates import NULL, Value, render
from seamline.destinations.files.formats import FileFormat, Lines, TextFormat
from seamline.destinations.files.staging import Staged, Staging, packed
from seamline.destinations.sending import fingerprint
from seamline.engine.rows import gathered
from seamline.errors import ConfigError, DataError
from seamline.lake.spill import Spill

_FIRST_GUESS = 2_000
_LEAST_ROW_BYTES = 16
# Shares of the size limit: what a part aims for, and the least that is not worth another try.
_AIM, _FULL_ENOUGH = 0.97, 0.9
_MOST_PARTITIONS = 10_000
_LONGEST_VALUE = 120
# A frame may have only a few rows of each partition, and small frames are slow to write.
_BATCH_BYTES = 8 << 20


class _Queue:
    """Rows that can be taken a few at a time, and put back."""

    def __init__(self, frames: Iterable[pl.DataFrame]) -> None:
        self.taken = 0
        self._frames = (frame for frame in frames if frame.height)
        self._front: deque[pl.DataFrame] = deque()

    def __bool__(self) -> bool:
        if not self._front and (frame := next(self._frames, None)) is not None:
            self._front.append(frame)
        return bool(self._front)

    def take(self, rows: int) -> Iterator[pl.DataFrame]:
        stop = self.taken + rows
        while self.taken < stop and self:
            frame = self._front.popleft()
            wanted = min(stop - self.taken, frame.height)
            self.taken += frame.height
            self.put_back(frame[wanted:])
            yield frame[:wanted]

    def put_back(self, frame: pl.DataFrame) -> None:
        if frame.height:
            self._front.appendleft(frame)
            self.taken -= frame.height


@dataclass(frozen=True)
class Splitter:
    staging: Staging
    format: FileFormat
    packing: Packing | None
    max_rows: int | None
    max_size: int | None

    def split(self, frames: Iterable[pl.DataFrame], names: Callable[[int], str]) -> Iterator[Staged]:
        """The parts, of which there is at least one. If part N is an archive, `names` names its member."""
        if self.max_size is not None and (self.packing or not isinstance(self.format, TextFormat)):
            yield from self._by_trial(frames, names, self.max_size)
            return
        queue = _Queue(frames)
        for number in count(1):
            before, rows = queue.taken, queue.take(self.max_rows or maxsize)
            if self.max_size is not None and isinstance(self.format, TextFormat):
                lines = _fitting(self.format, rows, queue, self.max_size)
                part = self._stage(partial(self.format.write_lines, lines), names(number))
            else:
                part = self._stage(partial(self.format.write, rows), names(number))
            part.rows = queue.taken - before
            if part.size > (self.max_size or maxsize) or (queue and not part.rows):
                raise _too_small()
            yield part
            if not queue:
                return

    def _stage(self, write: Callable[[BinaryIO], int], name: str) -> Staged:
        with self.staging.create() as (part, sink), packed(sink, self.packing, name) as file:
            part.guarded = write(file)
        return part

    def _by_trial(self, frames: Iterable[pl.DataFrame], names: Callable[[int], str], size: int) -> Iterator[Staged]:
        """Split where a size is known only afterwards: write a likely number of rows, measure, and adjust."""
        with closing(Spill[None]()) as spill:
            for frame in frames:
                spill.add(None, frame)
            start, total, rows = 0, spill.rows(None), _FIRST_GUESS
            for number in count(1):
                most = min(total - start, self.max_rows or maxsize)
                while True:
                    rows = min(rows, most)
                    write = partial(self.format.write, spill.frames(None, start, start + rows))
                    part = self._stage(write, names(number))
                    likely = int(rows * size * _AIM / max(part.size, 1))
                    if part.size > size:
                        if rows <= 1:
                            raise _too_small()
                        most = max(likely, 1)
                    elif rows == most or part.size >= size * _FULL_ENOUGH or likely <= rows:
                        break
                    rows = min(max(likely, 1), rows * 50)
                    self.staging.discard_last(part)
                part.rows, start, rows = rows, start + rows, max(likely, 1)
                yield part
                if start == total:
                    return


def _fitting(text: TextFormat, frames: Iterable[pl.DataFrame], queue: _Queue, size: int) -> Iterator[Lines]:
    """As many of the rows as fit in a plain text file of this size. The others go back to the queue."""
    room, most = size - len(text.head) - len(text.tail) + len(text.joint), maxsize
    row_size = max(room / _FIRST_GUESS, _LEAST_ROW_BYTES)
    for frame in frames:
        rows = min(max(int(room * _AIM / row_size), 1), frame.height, most)
        queue.put_back(frame[rows:])
        lines = text.lines(frame[:rows])
        needed = lines.size + len(text.joint)
        row_size = needed / rows
        if needed <= room:
            room -= needed
            yield lines
        else:
            queue.put_back(frame[:rows])
            if not (most := rows // 2):
                return


def _too_small() -> DataError:
    return DataError(
        "a file with a single row would be over the size limit", "Raise `split.megabytes`, or send fewer columns."
    )


def partitions(
    frames: Iterable[pl.DataFrame], layout: PathLayout, values: Mapping[str, Value]
) -> Iterator[tuple[str, dict[str, Value], Iterable[pl.DataFrame]]]:
    """Each partition's path with `*` for a number, the variables that give it, and its rows."""
    if not layout.partition_columns:
        yield "", dict(values), frames
        return
    named: dict[str, dict[str, Value]] = {}
    with closing(Spill[str]()) as spill:
        for frame in frames:
            spill.sort_into([frame], pl.lit(paths_of(frame, layout, values, named)))
        taken = set()
        for path, variables in sorted(named.items()):
            if path.lower() in taken:  # On Windows and macOS servers, paths that differ only in case are one file.
                variables = {name: _with_suffix(name, value) for name, value in variables.items()}
            taken.add(path.lower())
            yield path, variables, gathered(spill.frames(path), _BATCH_BYTES)


def paths_of(frame: pl.DataFrame, layout: PathLayout, values: Mapping[str, Value], named: dict[str, Any]) -> pl.Series:
    """Each row's partition. Values that give the same path share one. `named` gains the variables of new ones."""
    columns, paths = layout.partition_columns, []
    distinct = frame.select(columns).unique(maintain_order=True)
    for row in distinct.iter_rows(named=True):
        variables = {**values, **{COLUMN + column: _variable(value) for column, value in row.items()}}
        try:
            paths.append(render(layout.template, {**variables, "file_number": "*"}))
        except ValueError as error:
            raise ConfigError(f"the path cannot be filled in: {error}") from None
        named.setdefault(paths[-1], variables)
        require_few(len(named), columns)
    placed = distinct.with_columns(_path=pl.Series(paths, dtype=pl.String))
    return frame.select(columns).join(placed, on=columns, nulls_equal=True, maintain_order="left")["_path"]


def require_few(count: int, columns: list[str]) -> None:
    if count > _MOST_PARTITIONS:
        raise DataError(
            f"the values of {', '.join(columns)} would make more than {_MOST_PARTITIONS:,} files",
            "Partition by a column with fewer values.",
        )


def _with_suffix(name: str, value: Value) -> Value:
    is_cased = name.startswith(COLUMN) and isinstance(value, str) and value is not NULL
    return f"{value}~{fingerprint(value)[:8]}" if is_cased else value


def _variable(value: Any) -> Value:
    if value is None:
        return NULL
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time(), UTC)
    return _escape(str(value).lower() if isinstance(value, bool) else str(value))


def _escape(text: str) -> str:
    """The text percent-encoded, so that it cannot add a folder, climb out of one, hide, or pose as a manifest."""
    escaped = quote(text, safe="") or "__empty__"
    if text.startswith((".", "_")):
        escaped = f"%{ord(text[0]):X}{escaped[1:]}"
    if len(escaped) > _LONGEST_VALUE:
        return f"{escaped[: _LONGEST_VALUE - 33]}~{fingerprint(text)}"
    return escaped
