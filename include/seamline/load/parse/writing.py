"""Casts chunks and writes their rows, on threads beside the one that reads."""

import pickle
from collections import Counter, deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from tempfile import SpooledTemporaryFile

import numpy as np
import pyarrow as pa

from seamline.lake.history import REJECTS
from seamline.lake.parts import Part, PartWriter
from seamline.load.parse.chunks import Chunk, gathered
from seamline.load.parse.sorting import Sorted, Sorter
from seamline.load.parse.suppressing import Suppressed, without_erased
from seamline.privacy.filter import ErasureFilter
from seamline.stores import Store

# One thread reads and one writes, and they cannot keep more than this many busy.
_CASTING_THREADS = 2
_CHUNKS_UNDER_WAY = 4
_WAITING_IN_MEMORY = 16 << 20
Reason = tuple[int, str | None, str]
"""An origin, the column to blame, and why."""


class HistoryWriter:
    """Rows are written in the order read, except those that wait for their file's end."""

    def __init__(
        self, store: Store, folder: str, schema: pa.Schema, sorter: Sorter, erasures: ErasureFilter | None
    ) -> None:
        self.reasons: Counter[Reason] = Counter()
        """How many rows were rejected for each reason."""
        self.deleted: Counter[int] = Counter()
        """Delete markers by origin."""
        self.suppressed = Suppressed()
        self._erasures = erasures
        self._store = store
        self._sorter = sorter
        self._rows = PartWriter(store, f"history/{folder}", schema)
        self._deletes = PartWriter(store, f"history/{folder}", schema)
        self._rejects = PartWriter(store, f"rejects/{folder}", REJECTS)

    def write(self, chunks: Iterable[Chunk], *, may_conclude: bool) -> bool:
        """Write the rows, and say whether all were. Those that wait are written only if it `may_conclude`."""
        with self._rows, self._deletes, self._rejects, SpooledTemporaryFile(_WAITING_IN_MEMORY) as spool:
            waiting = 0
            with closing(self._sort(gathered(chunks))) as unsettled:
                for chunk in unsettled:
                    if chunk.batch.num_rows:
                        pickle.dump(chunk, spool)
                        waiting += 1
            if not may_conclude:
                return not waiting
            self._sorter.conclude()
            spool.seek(0)
            # What is still unsettled after this is in the findings.
            deque(self._sort(gathered(pickle.load(spool) for _ in range(waiting))), maxlen=0)
        return True

    def parts(self) -> tuple[list[Part], list[Part], list[Part]]:
        """The parts of rows, of deletes and of rejects."""
        return self._rows.parts, self._deletes.parts, self._rejects.parts

    def _sort(self, chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]:
        """Write all rows but those that must wait, and yield these."""
        running: deque[Future[Chunk]] = deque()
        with ThreadPoolExecutor(_CASTING_THREADS, "cast") as casting, ThreadPoolExecutor(1, "write") as writing:
            for chunk in chunks:
                running.append(writing.submit(self._write, casting.submit(self._cast, chunk)))
                if len(running) > _CHUNKS_UNDER_WAY:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    def _cast(self, chunk: Chunk) -> tuple[Sorted, Sorted, Suppressed]:
        """The chunk's rows as they were read, and without the erased."""
        result = self._sorter.sort(chunk)
        return result, *(without_erased(result, self._erasures) if self._erasures else (result, Suppressed()))

    def _write(self, casting: Future[tuple[Sorted, Sorted, Suppressed]]) -> Chunk:
        result, kept, suppressed = casting.result()
        self.suppressed.add(suppressed)
        self._rows.write(kept.rows)
        self._deletes.write(kept.deletes)
        if kept.rejects is not None:
            self._rejects.write(kept.rejects.to_arrow())
        if result.rejects is not None:
            self.reasons.update(result.rejects.select("origin", "column", "reason").iter_rows())
        origins, counts = np.unique(result.delete_origins, return_counts=True)
        self.deleted.update(dict(zip(origins.tolist(), counts.tolist(), strict=True)))
        return result.waiting
