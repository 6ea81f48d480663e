"""Casts chunks and writes their rows, on threads beside the one that reads."""

import pickle
from collections import Counter, deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from tempfile import SpooledTemporaryFile

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.lake.history import REJECTS
from seamline.lake.ledger import Parsed
from seamline.lake.parts import Part, PartWriter
from seamline.load.parse.chunks import Chunk, gathered
from seamline.load.parse.sorting import Sorted, Sorter
from seamline.privacy.filter import ErasureFilter, Filtered, filter_rejects
from seamline.stores import Store

# One thread reads and one writes, and they cannot keep more than this many busy.
_CASTING_THREADS = 2
_CHUNKS_UNDER_WAY = 4
_WAITING_IN_MEMORY = 16 << 20
Reason = tuple[int, str | None, str]
"""An origin, the column to blame, and why."""


@dataclass
class Suppressed:
    """What the erasure filter kept out of a load, by `_delivery`."""

    rows: Counter[int] = field(default_factory=Counter)
    rejects: Counter[int] = field(default_factory=Counter)
    holders: set[int] = field(default_factory=set)
    """The files that hold anything of an erased person, if only a mention."""
    leads: set[tuple[int, int]] = field(default_factory=set)
    """The hashes of new keys under which erased people came."""

    def add(self, other: "Suppressed") -> None:
        self.rows += other.rows
        self.rejects += other.rejects
        self.holders |= other.holders
        self.leads |= other.leads

    def enter(self, delivery: int, parsed: Parsed) -> None:
        """An erased person's bad row counts towards `max_bad_rows` as it would have, and is then not kept."""
        parsed.suppressed += self.rows[delivery] + self.rejects[delivery]
        parsed.rejected -= self.rejects[delivery]
        parsed.holds_erased |= delivery in self.holders
        parsed.leads = sorted(lead for own, lead in self.leads if own == delivery)


def without_erased(chunk: Sorted, erased: ErasureFilter) -> tuple[Sorted, Suppressed]:
    found = Suppressed()

    def kept(filtered: Filtered, counts: Counter[int]) -> pa.RecordBatch:
        if filtered.is_changed:
            deliveries = filtered.batch["_delivery"].to_numpy()
            counts.update(deliveries[filtered.is_theirs].tolist())
            found.holders.update(deliveries[filtered.is_theirs | filtered.is_mentioning].tolist())
        return filtered.kept

    filtered = erased.apply(chunk.rows)
    named = chunk.rows.filter(filtered.is_named)
    for delivery in named["_delivery"].unique().to_pylist():
        own = named.filter(named["_delivery"].to_numpy() == delivery)
        found.leads.update((delivery, lead) for lead in erased.new_keys_in(own))
    rows, deletes = kept(filtered, found.rows), kept(erased.apply_to_deletes(chunk.deletes), found.rows)
    rejects = None
    if chunk.rejects is not None:
        rejects = pl.DataFrame(kept(filter_rejects(erased, chunk.rejects), found.rejects))
    return replace(chunk, rows=rows, deletes=deletes, rejects=rejects), found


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
