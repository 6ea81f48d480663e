"""Where contests are held and their winners written: in this process, or on the project's cluster."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from seamline.context import Context
from seamline.lake import Part, PartWriter
from seamline.load.keys import KeyFilter, hash_keys
from seamline.load.winners import Candidate, Contest, Rules
from seamline.overlap import hand_over
from seamline.stores import Store

_MOST_WRITERS = 4
_ROWS_A_WRITER = 500_000


class Referee(Protocol):
    def keys_of(self, rules: Rules, parts: Sequence[Part], expected: int) -> KeyFilter | None:
        """The parts' keys, and maybe others. None stands for all keys."""

    def decide(self, rules: Rules, candidates: Sequence[Candidate]) -> Counter[int]:
        """Set each candidate's `survivors`, and count each delivery's losers."""

    def write(self, rules: Rules, candidates: Sequence[Candidate], folder: str, schema: pa.Schema) -> list[Part]:
        """The survivors of candidates that this referee has decided. They stay in order, so an export need not sort."""


@contextmanager
def open_referee(context: Context) -> Iterator[Referee]:
    if not context.project.on_cluster:
        yield _Embedded(context.lake.store)
        return
    from seamline.engine.spark.frames import open_cluster
    from seamline.load.on_cluster import ClusterReferee

    with open_cluster(context) as cluster:
        yield ClusterReferee(cluster)


@dataclass(frozen=True)
class _Embedded:
    store: Store

    def keys_of(self, rules: Rules, parts: Sequence[Part], expected: int) -> KeyFilter:
        keys = KeyFilter(expected)
        for part in parts:
            for _, rows in Contest(self.store, rules).read(part, rules.key):
                keys.add(hash_keys(rows, rules.key))
        return keys

    def decide(self, rules: Rules, candidates: Sequence[Candidate]) -> Counter[int]:
        return Contest(self.store, rules).decide(candidates)

    def write(self, rules: Rules, candidates: Sequence[Candidate], folder: str, schema: pa.Schema) -> list[Part]:
        rows = sum(candidate.survivors for candidate in candidates)
        threads = min(os.cpu_count() or 1, _MOST_WRITERS, rows // _ROWS_A_WRITER + 1)
        shares = _even_shares(candidates, threads)
        writers = [PartWriter(self.store, folder, schema) for _ in shares]

        def write_share(writer: PartWriter, share: Sequence[Candidate]) -> list[Part]:
            with writer:
                hand_over(Contest(self.store, rules).survivors(share), writer.write)
            return writer.parts

        with ThreadPoolExecutor(threads) as pool:
            return [part for parts in pool.map(write_share, writers, shares) for part in parts]


def _even_shares(candidates: Sequence[Candidate], count: int) -> list[list[Candidate]]:
    """In order. Each goes to the share that its middle survivor would be in."""
    shares: list[list[Candidate]] = [[] for _ in range(count)]
    total, before = sum(candidate.survivors for candidate in candidates), 0
    for candidate in candidates:
        shares[(before + candidate.survivors // 2) * count // (total + 1)].append(candidate)
        before += candidate.survivors
    return shares
