"""Decides which rows make up a table, and writes them: in this process, or on the project's cluster."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.context import Context
from seamline.engine import Engine, hand_over, open_engine
from seamline.engine.parts import packed
from seamline.lake import Part, PartWriter
from seamline.load.dedupe.final import dedupe_on_cluster
from seamline.load.dedupe.keys import KeyFilter, hash_keys
from seamline.load.dedupe.partial import Candidate, PartialDedupe, Rules, spans_of, survivors
from seamline.stores import Store

__all__ = ["Candidate", "Deduper", "KeyFilter", "Rules", "open_deduper"]

_MOST_THREADS = 4
_ROWS_A_THREAD = 500_000
_ROWS_A_TASK = 1_000_000


@dataclass(frozen=True)
class Deduper:
    store: Store
    cluster: Engine | None

    def keys_of(self, rules: Rules, parts: Sequence[Part], expected: int) -> KeyFilter | None:
        """A filter that passes the parts' keys. None passes all keys."""
        if self.cluster:  # A filter would have to be sent to every task, and a large correction would fill it.
            return None
        keys = KeyFilter(expected)
        for part in parts:
            for _, rows in rules.read(self.store, part, rules.key):
                keys.add(hash_keys(rows, rules.key))
        return keys

    def decide(self, rules: Rules, candidates: Sequence[Candidate]) -> Counter[int]:
        """Set each candidate's `survivors` and `alive`, and count each delivery's losers."""
        if self.cluster:
            return dedupe_on_cluster(self.cluster, rules, candidates)
        dedupe = PartialDedupe(self.store, rules, candidates)
        losers = dedupe.run()
        for candidate, span in zip(candidates, spans_of(candidates), strict=True):
            candidate.survivors = int(np.count_nonzero(dedupe.alive[span]))
            candidate.alive = lambda _, span=span: dedupe.alive[span]  # type: ignore[misc]
        return losers

    def write(self, rules: Rules, candidates: Sequence[Candidate], folder: str, schema: pa.Schema) -> list[Part]:
        """Write the survivors of candidates that have been decided. They stay in order, so an export need not sort."""
        candidates = [candidate for candidate in candidates if candidate.survivors]
        if self.cluster:
            return _write_in_tasks(self.cluster, rules, candidates, folder, schema)
        return _write_in_threads(self.store, rules, candidates, folder, schema)


@contextmanager
def open_deduper(context: Context) -> Iterator[Deduper]:
    with open_engine(context) as engine:
        yield Deduper(context.lake.store, engine if context.project.on_cluster else None)


def _write_in_tasks(
    engine: Engine, rules: Rules, candidates: list[Candidate], folder: str, schema: pa.Schema
) -> list[Part]:
    lake, tasks = engine.lake, list(packed(candidates, lambda candidate: candidate.part.rows, _ROWS_A_TASK))

    def read(own: list[Candidate]) -> Iterator[pl.DataFrame]:
        with lake() as store:
            yield from survivors(store, rules, own)

    rows = engine.spread(tasks, read, rules.empty, sum(candidate.survivors for candidate in candidates))
    return engine.write(rows, folder, schema)


def _write_in_threads(
    store: Store, rules: Rules, candidates: list[Candidate], folder: str, schema: pa.Schema
) -> list[Part]:
    total = sum(candidate.survivors for candidate in candidates)
    threads = min(os.cpu_count() or 1, _MOST_THREADS, total // _ROWS_A_THREAD + 1)
    shares: list[list[Candidate]] = [[] for _ in range(threads)]
    before = 0
    for candidate in candidates:  # Each goes to the thread that its middle survivor falls to.
        shares[(before + candidate.survivors // 2) * threads // (total + 1)].append(candidate)
        before += candidate.survivors
    writers = [PartWriter(store, folder, schema) for _ in shares]  # Made in order, so that their names sort.

    def write(writer: PartWriter, share: list[Candidate]) -> list[Part]:
        with writer:
            hand_over(survivors(store, rules, share), writer.write)
        return writer.parts

    with ThreadPoolExecutor(threads) as pool:
        return [part for parts in pool.map(write, writers, shares) for part in parts]
