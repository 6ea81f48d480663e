"""Casts chunks and writes their rows, on threads beside the one that reads."""

import pickle
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seamline.lake.history import REJECTS
from seamline.lake.parts import Part, PartWriter
from seamline.load.parse.chunks import Chunk, gathered
from seamline.load.parse.sorting import Sorter
from seamline.stores import Store

# One thread reads, and it cannot keep more than this many busy.
_LANES = 2
_WAITING_IN_MEMORY = 16 << 20
Reason = tuple[int, str | None, str]
"""An origin, the column to blame, and why."""


class _Lane(NamedTuple):
    thread: ThreadPoolExecutor
    rows: PartWriter
    deletes: PartWriter
    rejects: PartWriter


class _Done(NamedTuple):
    reasons: Counter[Reason]
    deleted: dict[int, int]
    waiting: Chunk


class HistoryWriter:
    def __init__(self, store: Store, folder: str, schema: pa.Schema, sorter: Sorter) -> None:
        self.reasons: Counter[Reason] = Counter()
        """Rejected rows."""
        self.deleted: Counter[int] = Counter()
        """Delete markers by origin."""
        self._store = store
        self._sorter = sorter
        self._lanes = [
            _Lane(
                ThreadPoolExecutor(1, "parse"),
                PartWriter(store, f"history/{folder}", schema),
                PartWriter(store, f"history/{folder}", schema),
                PartWriter(store, f"rejects/{folder}", REJECTS),
            )
            for _ in range(_LANES)
        ]

    def write(self, chunks: Iterable[Chunk]) -> None:
        with ExitStack() as stack, SpooledTemporaryFile(_WAITING_IN_MEMORY) as spool:
            for thread, *writers in self._lanes:
                for writer in writers:
                    stack.enter_context(writer)
                stack.enter_context(thread)
            waiting = 0
            for chunk in self._sort(gathered(chunks)):
                pickle.dump(chunk, spool)
                waiting += 1
            self._sorter.conclude()
            spool.seek(0)
            # What is still unsettled after this is in the findings.
            deque(self._sort(gathered(pickle.load(spool) for _ in range(waiting))), maxlen=0)

    def parts(self) -> tuple[list[Part], list[Part], list[Part]]:
        """Of rows, of deletes and of rejects."""
        return (
            [part for lane in self._lanes for part in lane.rows.parts],
            [part for lane in self._lanes for part in lane.deletes.parts],
            [part for lane in self._lanes for part in lane.rejects.parts],
        )

    def discard(self) -> None:
        self._store.delete([part.path for parts in self.parts() for part in parts])

    def _sort(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Write all rows but those that must wait, and yield these."""
        for done in self._in_lanes(chunks):
            self.reasons.update(done.reasons)
            self.deleted.update(done.deleted)
            if done.waiting.batch.num_rows:
                yield done.waiting

    def _in_lanes(self, chunks: Iterable[Chunk]) -> Iterator[_Done]:
        running: deque[Future[_Done]] = deque()
        for chunk, lane in zip(chunks, cycle(self._lanes)):
            running.append(lane.thread.submit(self._write, chunk, lane))
            if len(running) > 2 * _LANES:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def _write(self, chunk: Chunk, lane: _Lane) -> _Done:
        result = self._sorter.sort(chunk)
        lane.rows.write(result.rows)
        lane.deletes.write(result.deletes)
        reasons: Counter[Reason] = Counter()
        if result.rejects is not None:
            lane.rejects.write(result.rejects.to_arrow())
            reasons.update(result.rejects.select("origin", "column", "reason").iter_rows())
        origins, counts = np.unique(result.delete_origins, return_counts=True)
        return _Done(reasons, dict(zip(origins.tolist(), counts.tolist(), strict=True)), result.waiting)
