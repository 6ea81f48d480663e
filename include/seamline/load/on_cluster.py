"""Holds a contest on a cluster. Only keys are shuffled, and only counts come back.

1. A task holds a heat among a few parts, as the embedded engine would, and sends each winner to its key's bucket.
2. A bucket's final is between the winners of all heats. It sends word of each loser back to the loser's heat.
3. Which rows of each part are alive goes into a scratch file, for the task that later writes them.

Rows cross the shuffles in packets, because Spark's cost is by the row.
"""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.engine.spark import tasks
from seamline.engine.spark.places import Place, packed
from seamline.lake.parts import Part, fresh_name
from seamline.load.winners import Candidate, Contest, Positions, Rules

if TYPE_CHECKING:
    from seamline.engine.spark.client import DataFrame
    from seamline.engine.spark.frames import Cluster

ROWS_A_HEAT = 2_000_000
_ROWS_A_WRITER = 1_000_000
_HEATS_A_TALLY = 16
_PACKETS = pa.schema([("to", pa.int32()), ("content", pa.binary())])


class _Out(NamedTuple):
    """Rows of one heat that have lost, or did not compete."""

    heat: int
    positions: dict[int, Positions]
    """By candidate."""
    losers: Counter[int]


class _Alive(NamedTuple):
    rows: int
    path: str
    """Of a file with a bit for each row of the part."""


class _Tally(NamedTuple):
    thinned: dict[int, _Alive]
    losers: Counter[int]


@dataclass
class ClusterReferee:
    cluster: Cluster
    _alive: dict[int, str] = field(default_factory=dict)
    """`_Alive.path` by a candidate's identity."""

    def keys_of(self, rules: Rules, parts: Sequence[Part], expected: int) -> None:
        """A filter would have to be sent to every task, and a large correction would fill it."""

    def decide(self, rules: Rules, candidates: Sequence[Candidate]) -> Counter[int]:
        heats = packed(range(len(candidates)), lambda index: candidates[index].part.rows, ROWS_A_HEAT)
        losers: Counter[int] = Counter()
        for tally in self._hold(_Rounds(self.cluster.lake, self.cluster.scratch, rules, candidates, heats)):
            losers.update(tally.losers)
            for index, alive in tally.thinned.items():
                candidates[index].survivors, self._alive[id(candidates[index])] = alive
        return losers

    def _hold(self, rounds: _Rounds) -> list[_Tally]:
        cluster, heats = self.cluster, range(len(rounds.heats))
        if len(heats) < 2 or not rounds.rules.key:
            return cluster.gather(heats, rounds.only_heat)
        winners = cluster.spread(heats, rounds.heat, _PACKETS)
        out = cluster.apply(winners.groupBy("to"), rounds.final, _PACKETS)
        by_heat = cast("DataFrame", out.repartition(len(heats) // _HEATS_A_TALLY + 1, "to"))
        return cluster.each_partition(by_heat, rounds.tally)

    def write(self, rules: Rules, candidates: Sequence[Candidate], folder: str, schema: pa.Schema) -> list[Part]:
        lake, write = self.cluster.lake, tasks.writer(self.cluster.lake, folder, schema)
        left = [(each, "" if each.is_whole else self._alive[id(each)]) for each in candidates if each.survivors]
        shares = packed(left, lambda each: each[0].part.rows, _ROWS_A_WRITER)
        survivors = partial(_survivors, lake, rules)
        return [part for parts in self.cluster.gather(shares, lambda each: write(survivors(each))) for part in parts]


@dataclass(frozen=True)
class _Rounds:
    """What the executors run."""

    lake: Place
    scratch: str
    rules: Rules
    candidates: Sequence[Candidate]
    heats: list[list[int]]

    def only_heat(self, heat: int) -> _Tally:
        return self._tallied([self._decided(heat)[1]])

    def heat(self, heat: int) -> Iterator[pa.Table]:
        own, out = self._decided(heat)
        yield _packets([(heat, out)])
        with self.lake.opened() as store:
            winners = list(Contest(store, self.rules).entrants(own.items(), buckets=len(self.heats)))
        shares = pl.concat(winners).partition_by("_bucket", as_dict=True, include_key=False) if winners else {}
        for (bucket,), rows in shares.items():
            # The oldest level has no string views, which would drag along the text of other buckets.
            yield _packets([(bucket, rows.to_arrow(compat_level=pl.CompatLevel.oldest()))])

    def final(self, packets: pa.Table) -> pa.Table:
        contents = list(_contents(packets.to_batches()))
        outs = [each for each in contents if isinstance(each, _Out)]
        if winners := [each for each in contents if isinstance(each, pa.Table)]:
            rows = pl.DataFrame(pa.concat_tables(winners))
            outs += self._by_heat(*self.rules.losers(rows.filter(rows.select(self.rules.key).is_duplicated())))
        return _packets([(out.heat, out) for out in outs])

    def tally(self, packets: Iterable[pa.RecordBatch]) -> _Tally:
        return self._tallied(cast(Iterator[_Out], _contents(packets)))

    def _decided(self, heat: int) -> tuple[dict[int, Candidate], _Out]:
        own = {index: copy(self.candidates[index]) for index in self.heats[heat]}
        with self.lake.opened() as store:
            losers = Contest(store, self.rules).decide(list(own.values()))
        positions = {index: np.flatnonzero(~each.alive) for index, each in own.items() if not each.is_whole}
        return own, _Out(heat, positions, losers)

    def _by_heat(self, positions: dict[int, Positions], losers: Counter[int]) -> Iterator[_Out]:
        """The counts are only ever added up, so the first takes them all."""
        for heat, indexes in enumerate(self.heats):
            if own := {index: positions[index] for index in indexes if index in positions}:
                yield _Out(heat, own, losers)
                losers = Counter()

    def _tallied(self, outs: Iterable[_Out]) -> _Tally:
        thinned: dict[int, Candidate] = {}
        tally = _Tally({}, Counter())
        for out in outs:
            tally.losers.update(out.losers)
            for index, positions in out.positions.items():
                thinned.setdefault(index, copy(self.candidates[index])).alive[positions] = False
        with self.lake.opened() as store:
            for index, candidate in thinned.items():
                alive = _Alive(int(np.count_nonzero(candidate.alive)), f"{self.scratch}/{fresh_name()}.bits")
                if alive.rows:
                    store.write_bytes(alive.path, np.packbits(candidate.alive).tobytes())
                tally.thinned[index] = alive
        return tally


def _packets(contents: Sequence[tuple[int, object]]) -> pa.Table:
    return pa.table([[to for to, _ in contents], [pickle.dumps(content) for _, content in contents]], schema=_PACKETS)


def _contents(packets: Iterable[pa.RecordBatch]) -> Iterator[object]:
    return (pickle.loads(content.as_buffer()) for batch in packets for content in batch["content"])


def _survivors(lake: Place, rules: Rules, share: Sequence[tuple[Candidate, str]]) -> Iterator[pl.DataFrame]:
    with lake.opened() as store:
        for candidate, path in ((copy(candidate), path) for candidate, path in share):
            if path:
                bits = np.frombuffer(store.read_bytes(path), np.uint8)
                candidate.alive[:] = np.unpackbits(bits, count=candidate.part.rows)
            yield from Contest(store, rules).survivors([candidate])
