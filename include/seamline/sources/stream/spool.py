"""Where a stream's events wait for the next run.

Each server writes logs of its own, as NDJSON. A log is stored as chunks that never change and are named for the range
of its bytes that they hold. Chunks may overlap, so small ones can be merged while a run reads them. An empty
`.cleared` file names the range that has been loaded and deleted.
"""

import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import NamedTuple

from seamline.errors import TransientError
from seamline.stores import Store

_NAME = re.compile(r"(\d{4}-\d\d-\d\d_\w+)\.(\d+)-(\d+)\.(ndjson|cleared)")


def new_log(day: date) -> str:
    """A name that no other server has, and that sorts after the logs begun before it."""
    return f"{day}_{datetime.now(UTC):%Y%m%dT%H%M%S%f}_{secrets.token_hex(6)}"


def day_of(log: str) -> date:
    return date.fromisoformat(log.partition("_")[0])


class LogChunk(NamedTuple):
    log: str
    start: int
    end: int
    ending: str = "ndjson"


@dataclass
class Log:
    name: str
    chunks: list[LogChunk] = field(default_factory=list)
    """In order, the longest first where they start together."""
    marks: list[LogChunk] = field(default_factory=list)

    @property
    def end(self) -> int:
        return max((chunk.end for chunk in self.chunks), default=0)

    @property
    def cleared(self) -> int:
        return max((mark.end for mark in self.marks), default=0)


class Spool:
    def __init__(self, store: Store, stream: str) -> None:
        self._store = store
        self._folder = f"streams/{stream}"

    def write(self, log: str, start: int, lines: bytes) -> LogChunk:
        """Returns once the lines would survive a power cut."""
        chunk = LogChunk(log, start, start + len(lines))
        # An exclusive file is flushed before it gets its name, so no reader meets half of one.
        self._store.write_bytes(self._path(chunk), lines, exclusive=True)
        self._store.sync()
        return chunk

    def merge(self, chunks: list[LogChunk], lines: bytes) -> None:
        """Replace consecutive chunks, which hold `lines`, with one, unless they have loaded and gone."""
        if not self._store.stat(self._path(chunks[0])):
            return
        self.write(chunks[0].log, chunks[0].start, lines)
        self._delete(chunks)

    def clear(self, log: Log, end: int) -> None:
        """Delete the chunks that hold nothing past `end`."""
        if not (done := [chunk for chunk in log.chunks if chunk.end <= end]):
            return
        self._store.write_bytes(self._path(LogChunk(log.name, 0, end, "cleared")), b"")
        self._store.sync()
        self._delete([*done, *(mark for mark in log.marks if mark.end < end)])

    def logs(self) -> list[Log]:
        # One listing can miss both a merged chunk and the parts deleted after it. The next then has the merged one.
        names = {entry.path.rpartition("/")[2] for _ in range(2) for entry in self._store.list(self._folder)}
        matches = filter(None, map(_NAME.fullmatch, names))
        chunks = [LogChunk(found[1], int(found[2]), int(found[3]), found[4]) for found in matches]
        logs: dict[str, Log] = {}
        for chunk in sorted(chunks, key=lambda chunk: (chunk.log, chunk.start, -chunk.end)):
            log = logs.setdefault(chunk.log, Log(chunk.log))
            (log.chunks if chunk.ending == "ndjson" else log.marks).append(chunk)
        return list(logs.values())

    def read(self, log: Log, start: int) -> Iterator[bytes]:
        """Whole lines, from `start` to at least the end that the log had when it was listed."""
        chunks, end = log.chunks, log.end
        while True:
            for chunk in chunks:
                if chunk.start <= start < min(chunk.end, end) and (lines := self._read(chunk)):
                    yield lines[start - chunk.start :]
                    start = chunk.end
            if start >= end:
                return
            chunks = [chunk for each in self.logs() if each.name == log.name for chunk in each.chunks]
            if not any(chunk.start <= start < chunk.end and chunk not in log.chunks for chunk in chunks):
                raise TransientError(
                    f"the stream's log has no byte {start:,}",
                    "Run again. If this stays, restore the files that were deleted from the lake.",
                    file=f"{self._folder}/{log.name}",
                )
            log = Log(log.name, chunks)

    def _delete(self, chunks: Iterable[LogChunk]) -> None:
        self._store.delete(map(self._path, chunks))

    def _read(self, chunk: LogChunk) -> bytes | None:
        try:
            return self._store.read_bytes(self._path(chunk))
        except FileNotFoundError:  # It has been merged since it was listed.
            return None

    def _path(self, chunk: LogChunk) -> str:
        return f"{self._folder}/{chunk.log}.{chunk.start}-{chunk.end}.{chunk.ending}"
