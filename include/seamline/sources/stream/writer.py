"""Group commit: the requests that arrive during one write share the next."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from threading import Semaphore
from zoneinfo import ZoneInfo

from seamline.errors import SeamlineError
from seamline.sources.stream.bodies import RequestError, busy, explained
from seamline.sources.stream.spool import LogChunk, Spool, day_of, new_log

_MOST_WAITING = 32 << 20
_MERGED_BYTES = 4 << 20
_MERGED_CHUNKS = 256
# If fewer chunks than this fill a merge, they are large already, and not worth writing twice.
_FEWEST_MERGED = 16
_MERGES_QUEUED = 8
_logger = logging.getLogger(__name__)


class Writer:
    """Appends to one stream's log, from the server's event loop."""

    def __init__(self, spool: Spool, zone: ZoneInfo, pause: float) -> None:
        """`pause` is the least time from the start of one write to the next, in seconds."""
        self._log = _Log(spool, zone)
        self._pause = pause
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
            is_stored = await asyncio.to_thread(self._log.append, lines)
            for request in requests:
                if not request.cancelled():
                    request.set_result(is_stored)
            await asyncio.sleep(max(0, next_write - time.monotonic()))
        self._task = None


class _Log:
    _end: int

    def __init__(self, spool: Spool, zone: ZoneInfo) -> None:
        self._spool = spool
        self._zone = zone
        self._merging = ThreadPoolExecutor(1)
        self._merge_slots = Semaphore(_MERGES_QUEUED)
        self._begin(self._today())

    def append(self, lines: bytes) -> bool:
        if (today := self._today()) != day_of(self._name):
            self._merge()
            self._begin(today)
        try:
            chunk = self._spool.write(self._name, self._end, lines)
        except Exception as error:
            _logger.error("cannot store events: %s", explained(error))
            # The write may yet land, so its range must never be used again.
            self._begin(today)
            return False
        self._end = chunk.end
        self._unmerged[chunk] = lines
        if chunk.end - next(iter(self._unmerged)).start >= _MERGED_BYTES or len(self._unmerged) >= _MERGED_CHUNKS:
            self._merge()
        return True

    def _today(self) -> date:
        return datetime.now(self._zone).date()

    def _begin(self, day: date) -> None:
        self._name = new_log(day)
        self._end = 0
        self._unmerged: dict[LogChunk, bytes] = {}

    def _merge(self) -> None:
        chunks, self._unmerged = self._unmerged, {}
        if len(chunks) >= _FEWEST_MERGED and self._merge_slots.acquire(blocking=False):
            self._merging.submit(self._merge_now, chunks).add_done_callback(lambda _: self._merge_slots.release())

    def _merge_now(self, chunks: dict[LogChunk, bytes]) -> None:
        try:
            self._spool.merge(list(chunks), b"".join(chunks.values()))
        except SeamlineError as error:
            _logger.warning("small files were left unmerged, which loses nothing: %s", error)
