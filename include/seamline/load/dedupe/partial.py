"""Dedupes the parts that one process reads: for each key, the row with the greatest (updated, day, path, row) wins.

Every key is hashed into a temporary file, and the hashes are sorted to find the keys that occur twice. Only those rows
are compared, by their real keys, in buckets of bounded size. A row is known by its position among all the candidates'.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.lake import Part
from seamline.lake.parts import read_frames
from seamline.lake.spill import Spill
from seamline.load.dedupe.keys import HashFile, KeyFilter, Mask, bucket_of, hash_keys
from seamline.stores import Store

_REPEATS_PER_BUCKET = 400_000
_CELLS_AHEAD_OF_WRITER = 5_000_000


@dataclass
class Candidate:
    """A part of a table or of history, whose rows compete for their keys."""

    part: Part
    deliveries: Collection[int] | None = None
    """If given, only these deliveries' rows compete."""
    keys: KeyFilter | None = None
    """If given, only rows with these keys compete."""
    condition: pl.Expr | None = None
    """If given, only rows that meet it compete."""
    survivors: int = field(default=0, init=False)
    """Set by the dedupe: how many rows competed and won."""
    alive: Callable[[Store], Mask] = field(init=False, repr=False, compare=False)
    """Set by the dedupe: reads which rows those are."""

    @property
    def is_whole(self) -> bool:
        return self.survivors == self.part.rows


@dataclass(frozen=True)
class Rules:
    """What decides between rows. With no key, no row loses to another."""

    schema: pa.Schema
    key: Sequence[str] = ()
    updated: Sequence[str] = ()
    ranks: Mapping[int, int] = field(default_factory=dict)
    """Each delivery's place in the order of days and paths."""

    @cached_property
    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(self.schema.empty_table())

    def losers(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows that another with the same key beats. Of two copies of one row, the first wins."""
        rank = pl.col("_delivery").replace_strict(dict(self.ranks), return_dtype=pl.Int32)
        ordered = rows.sort(*self.updated, rank, "_row", -pl.col("_position"))
        key = pl.struct(self.key) if len(self.key) > 1 else pl.col(self.key[0])
        return ordered.filter(~key.is_last_distinct())

    def read(
        self, store: Store, part: Part, columns: Sequence[str], ahead: int = 0
    ) -> Iterator[tuple[slice, pl.DataFrame]]:
        """A part's batches, each with its span of the part. Columns that are younger than the part are null."""
        start = 0
        for rows in read_frames(store, part, self.empty[:, list(dict.fromkeys(columns))], ahead=ahead):
            yield slice(start, start + len(rows)), rows
            start += len(rows)


class PartialDedupe:
    """Dedupes some candidates among themselves. On the embedded engine they are all that there are."""

    def __init__(self, store: Store, rules: Rules, candidates: Sequence[Candidate]) -> None:
        self._store, self._rules = store, rules
        self._candidates = list(zip(candidates, spans_of(candidates), strict=True))
        self.alive: Mask = np.ones(sum(candidate.part.rows for candidate in candidates), np.bool_)

    def run(self) -> Counter[int]:
        """Leave only the winners alive, and count each delivery's losers."""
        with closing(HashFile()) as hashes:
            for candidate, span in self._candidates:
                self._admit(candidate, self.alive[span], hashes)
            repeated, repeats = hashes.repeated()
        losers: Counter[int] = Counter()
        if not repeats:
            return losers
        with closing(Spill[int]()) as buckets:
            buckets.sort_into(self.keys(repeats // _REPEATS_PER_BUCKET + 1, repeated), pl.col("_bucket"))
            for bucket in buckets.groups:
                losers += strike_out(self.alive, self._rules.losers(pl.concat(buckets.frames(bucket), rechunk=True)))
        return losers

    def keys(self, buckets: int, only: KeyFilter | None = None) -> Iterator[pl.DataFrame]:
        """The columns that `Rules.losers` needs of each row that is alive, and its key's `_bucket`."""
        columns = list(dict.fromkeys([*self._rules.key, *self._rules.updated, "_delivery", "_row"]))
        yield self._rules.empty[:, columns].with_columns(_position=pl.lit(0, pl.Int64), _bucket=pl.lit(0, pl.UInt64))
        for candidate, span in self._candidates:
            if not self.alive[span].any():
                continue
            for batch, rows in self._rules.read(self._store, candidate.part, columns):
                alive, hashes = self.alive[span][batch], hash_keys(rows, self._rules.key)
                chosen = np.flatnonzero(alive & only.may_hold(hashes) if only else alive)
                yield rows[chosen].with_columns(
                    _position=chosen + span.start + batch.start, _bucket=bucket_of(hashes[chosen], buckets)
                )

    def _admit(self, candidate: Candidate, competing: Mask, key_hashes: HashFile) -> None:
        """Strike out the rows that do not compete, and hash the keys of the others."""
        deliveries = None if candidate.deliveries is None else np.fromiter(candidate.deliveries, np.int64)
        key, condition = self._rules.key, candidate.condition
        columns = [*key] if deliveries is None else [*key, "_delivery"]
        if condition is not None:
            columns += condition.meta.root_names()
        if not columns:
            return
        for batch, rows in self._rules.read(self._store, candidate.part, columns):
            alive = competing[batch]
            if deliveries is not None:
                alive &= np.isin(rows["_delivery"].to_numpy(), deliveries)
            if condition is not None:
                alive &= rows.select(condition.fill_null(False)).to_series().to_numpy()
            if key:
                hashes = hash_keys(rows, key)
                if candidate.keys:
                    alive &= candidate.keys.may_hold(hashes)
                key_hashes.add(hashes[alive])


def spans_of(candidates: Sequence[Candidate]) -> list[slice]:
    """The positions of each candidate's rows among those of all."""
    return [slice(*ends) for ends in pairwise(accumulate((each.part.rows for each in candidates), initial=0))]


def strike_out(alive: Mask, losers: pl.DataFrame) -> Counter[int]:
    """Mark the losers as dead, and count them by delivery."""
    alive[losers["_position"].to_numpy()] = False
    return Counter(dict(losers["_delivery"].value_counts().iter_rows()))


def survivors(store: Store, rules: Rules, candidates: Sequence[Candidate]) -> Iterator[pl.DataFrame]:
    """The rows that have won, in order."""
    columns = rules.schema.names
    for candidate in candidates:
        alive = candidate.alive(store)
        for batch, rows in rules.read(store, candidate.part, columns, _CELLS_AHEAD_OF_WRITER // len(columns)):
            yield rows.filter(alive[batch])
