"""Cuts rows into parts that keep within an export's limits."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from sys import maxsize
from typing import BinaryIO, Protocol

import polars as pl

from seamline.config.export_paths import Packing
from seamline.errors import DataError
from seamline.export.packing import packed
from seamline.export.staging import Staged, Staging
from seamline.export.text import Lines, TextFormat
from seamline.lake.spill import Spill

_FIRST_GUESS = 2_000
_AIM, _FULL_ENOUGH = 0.97, 0.9


class FileFormat(Protocol):
    def write(self, frames: Iterable[pl.DataFrame], sink: BinaryIO) -> int:
        """Write one whole file, and return how many cells were kept from running as formulas."""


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

    def split(self, frames: Iterable[pl.DataFrame], member: Callable[[int], str]) -> Iterator[Staged]:
        """At least one part, even of no rows. `member` names the file inside the archive that is part N."""
        if self.max_size is not None and (self.packing or not isinstance(self.format, TextFormat)):
            yield from self._by_trial(frames, member, self.max_size)
            return
        queue = _Queue(frames)
        for number in count(1):
            before = queue.taken
            rows = queue.take(self.max_rows or maxsize)
            if self.max_size is not None and isinstance(self.format, TextFormat):
                with self.staging.create() as (part, sink):
                    part.guarded = self.format.write_lines(_fitting(self.format, queue, rows, self.max_size), sink)
            else:
                part = self._stage(rows, member(number))
            part.rows = queue.taken - before
            if part.size > (self.max_size or maxsize) or (queue and not part.rows):
                raise _too_small()
            yield part
            if not queue:
                return

    def _stage(self, frames: Iterable[pl.DataFrame], member: str) -> Staged:
        with self.staging.create() as (part, sink), packed(sink, self.packing, member) as file:
            part.guarded = self.format.write(frames, file)
        return part

    def _by_trial(self, frames: Iterable[pl.DataFrame], member: Callable[[int], str], size: int) -> Iterator[Staged]:
        """A compressed size is known only afterwards, so write a likely number of rows, measure, and adjust."""
        with closing(Spill[None]()) as spill:
            for frame in frames:
                spill.add(None, frame)
            start, total, rows = 0, spill.rows(None), _FIRST_GUESS
            for number in count(1):
                most = min(total - start, self.max_rows or maxsize)
                while True:
                    rows = min(rows, most)
                    part = self._stage(spill.frames(None, start, start + rows), member(number))
                    likely = int(rows * size * _AIM / max(part.size, 1))
                    if part.size > size:
                        if rows <= 1:
                            raise _too_small()
                        most = max(likely, 1)
                    elif rows == most or part.size >= size * _FULL_ENOUGH or likely <= rows:
                        break
                    rows = min(max(likely, 1), rows * 50)
                    self.staging.release(part)
                part.rows, start, rows = rows, start + rows, max(likely, 1)
                yield part
                if start == total:
                    return


def _fitting(text: TextFormat, queue: _Queue, frames: Iterable[pl.DataFrame], size: int) -> Iterator[Lines]:
    """As many of the rows as fit in one file; the rest go back to the queue."""
    room = size - len(text.head) - len(text.tail) + len(text.joint)
    at_once = max(room // 16, 1)
    for frame in frames:
        queue.put_back(frame[at_once:])
        frame = frame[:at_once]
        while (needed := (lines := text.lines(frame)).size + len(text.joint)) > room:
            likely = max(frame.height * room // needed, 1) if frame.height > 1 else 0
            queue.put_back(frame[likely:])
            if not likely:
                return
            frame = frame[:likely]
        room -= needed
        at_once = max(frame.height * room // needed, 1)
        yield lines


def _too_small() -> DataError:
    return DataError(
        "a file with a single row would be over the size limit", "Raise `split.megabytes`, or send fewer columns."
    )
