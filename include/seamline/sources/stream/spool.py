"""Where a stream's events wait for the next run.

Each server writes logs of its own, as NDJSON. A log is stored as chunks that never change and are named for the range
of its bytes that they hold. Chunks may overlap, so small ones can be merged while a run reads them. An empty
`.cleared` file names the range that has been loaded and deleted.
"""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from seamline.errors import TransientError
from seamline.sources.stream.bodies import RequestError, busy, explained
from seamline.stores import Store

_NAME = re.compile(r"(\d{4}-\d\d-\d\d_\w+)\.(\d+)-(\d+)\.(ndjson|cleared)")
_MOST_WAITING = 32 << 20
_MERGED_BYTES = 4 << 20
_MERGED_CHUNKS = 256
# If fewer chunks than this fill a merge, they are large already, and not worth writing twice.
_FEWEST_MERGED = 16
_logger = logging.getLogger(__name__)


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
    """One stream's logs in the lake."""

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


class Writer:
    """Appends to one stream's log, from the server's event loop."""

    def __init__(self, spool: Spool, zone: ZoneInfo, pause: float) -> None:
        """`pause` is the least time from the start of one write to the next, in seconds."""
        self._spool, self._zone, self._pause = spool, zone, pause
        self._log, self._end = "", 0
        self._unmerged: dict[LogChunk, bytes] = {}
        self._waiting = bytearray()
        self._stored: list[asyncio.Future[bool]] = []
        self._task: asyncio.Task[None] | None = None

    async def append(self, lines: bytes) -> None:
        """Returns once the lines are durable."""
        if len(self._waiting) > _MOST_WAITING:
            raise busy()
        self._waiting += lines
        self._stored.append(stored := asyncio.get_running_loop().create_future())
        self._task = self._task or asyncio.create_task(self._write_while_needed())
        if not await stored:
            raise RequestError(503, "the events could not be stored. Send them again.")

    async def _write_while_needed(self) -> None:
        while self._stored:
            lines, requests = bytes(self._waiting), self._stored
            self._waiting, self._stored = bytearray(), []
            next_write = time.monotonic() + self._pause
            is_stored = await asyncio.to_thread(self._write, lines)
            for request in requests:
                if not request.cancelled():
                    request.set_result(is_stored)
            await asyncio.sleep(max(0, next_write - time.monotonic()))
        self._task = None

    def _write(self, lines: bytes) -> bool:
        """Add a chunk to the log, and say whether it is stored."""
        today = datetime.now(self._zone).date()
        needs_new_log = not self._log or day_of(self._log) != today
        size = sum(map(len, self._unmerged.values()))
        if needs_new_log or size >= _MERGED_BYTES or len(self._unmerged) >= _MERGED_CHUNKS:
            self._merge()
        if needs_new_log:
            self._log, self._end = new_log(today), 0
        try:
            chunk = self._spool.write(self._log, self._end, lines)
        except Exception as error:
            _logger.error("cannot store events: %s", explained(error))
            # The write may yet land, so its range must never be used again.
            self._log, self._unmerged = "", {}
            return False
        self._end, self._unmerged[chunk] = chunk.end, lines
        return True

    def _merge(self) -> None:
        chunks, self._unmerged = self._unmerged, {}
        try:
            if len(chunks) >= _FEWEST_MERGED:
                self._spool.merge(list(chunks), b"".join(chunks.values()))
        except Exception as error:
            _logger.warning("small files were left unmerged, which loses nothing: %s", explained(error))
