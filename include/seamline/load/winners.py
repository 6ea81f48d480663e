"""Decides which rows make up a table: per key, the greatest (updated, day, path, row)."""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from seamline.lake import Part
from seamline.lake.parts import read_frames
from seamline.load.keys import HashSpool, KeyFilter, Mask, hash_keys, spread
from seamline.stores import Store

Positions = npt.NDArray[np.int64]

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
    survivors: int = field(init=False)

    def __post_init__(self) -> None:
        self.survivors = self.part.rows

    @cached_property
    def alive(self) -> Mask:
        """Only the process that reads the part has this."""
        return np.ones(self.part.rows, np.bool_)

    @property
    def is_whole(self) -> bool:
        return self.survivors == self.part.rows


@dataclass(frozen=True)
class Rules:
    """With no key, no row loses to another."""

    schema: pa.Schema
    key: Sequence[str] = ()
    updated: Sequence[str] = ()
    ranks: Mapping[int, int] = field(default_factory=dict)
    """Each delivery's place in the order of days and paths."""

    def losers(self, rivals: pl.DataFrame) -> tuple[dict[int, Positions], Counter[int]]:
        """Where they are in each candidate, and how many each delivery has. Of two copies of a row, the first wins."""
        rank = pl.col("_delivery").replace_strict(dict(self.ranks), return_dtype=pl.Int32)
        ordered = rivals.sort(*self.updated, rank, "_row", -pl.col("_candidate"))
        key = pl.struct(self.key) if len(self.key) > 1 else pl.col(self.key[0])
        lost = ordered.filter(~key.is_last_distinct()).select("_delivery", "_candidate", "_position")
        shares = lost.partition_by("_candidate", as_dict=True).items()
        positions = {index: rows["_position"].to_numpy() for (index,), rows in shares}
        return positions, Counter(dict(lost["_delivery"].value_counts().iter_rows()))


@dataclass(frozen=True)
class Contest:
    """Among parts that one process reads."""

    store: Store
    rules: Rules

    def decide(self, candidates: Sequence[Candidate]) -> Counter[int]:
        """Leave only winners alive, and count each delivery's losers."""
        with HashSpool() as spool:
            for candidate in candidates:
                self._admit(candidate, spool)
            contested, repeats = spool.repeated()
        losers: Counter[int] = Counter()
        buckets = repeats // _REPEATS_PER_BUCKET + 1
        for rivals in self._rivals(candidates, contested, buckets) if repeats else ():
            positions, counts = self.rules.losers(rivals)
            losers.update(counts)
            for index, lost in positions.items():
                candidates[index].alive[lost] = False
        for candidate in candidates:
            candidate.survivors = int(np.count_nonzero(candidate.alive))
        return losers

    def read(self, part: Part, columns: Sequence[str], ahead: int = 0) -> Iterator[tuple[slice, pl.DataFrame]]:
        """A part's batches with their places in it. Columns that are younger than the part are null."""
        start = 0
        for rows in read_frames(self.store, part, self._empty[:, list(dict.fromkeys(columns))], ahead=ahead):
            yield slice(start, start + len(rows)), rows
            start += len(rows)

    @cached_property
    def _empty(self) -> pl.DataFrame:
        return pl.DataFrame(self.rules.schema.empty_table())

    def _admit(self, candidate: Candidate, spool: HashSpool) -> None:
        deliveries = None if candidate.deliveries is None else np.fromiter(candidate.deliveries, np.int64)
        key, condition = self.rules.key, candidate.condition
        columns = [*key] if deliveries is None else [*key, "_delivery"]
        columns += [] if condition is None else condition.meta.root_names()
        for span, rows in self.read(candidate.part, columns) if columns else ():
            alive = candidate.alive[span]
            if deliveries is not None:
                alive &= np.isin(rows["_delivery"].to_numpy(), deliveries)
            if condition is not None:
                alive &= rows.select(condition.fill_null(False)).to_series().to_numpy()
            if key:
                hashes = hash_keys(rows, key)
                if candidate.keys:
                    alive &= candidate.keys.may_hold(hashes)
                spool.add(hashes[alive])

    def _rivals(self, candidates: Sequence[Candidate], contested: KeyFilter, buckets: int) -> Iterator[pl.DataFrame]:
        """The rows of contested keys, a bucket at a time, with all of a key's rows in one bucket."""
        with ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(buckets)]
            writers: dict[int, pa.RecordBatchStreamWriter] = {}
            for rows in self.entrants(enumerate(candidates), buckets, contested):
                for (bucket,), share in rows.partition_by("_bucket", as_dict=True, include_key=False).items():
                    table = share.to_arrow()
                    if bucket not in writers:
                        writers[bucket] = pa.ipc.new_stream(files[bucket], table.schema)
                    writers[bucket].write_table(table)
            for bucket, writer in writers.items():
                writer.close()
                files[bucket].seek(0)
                yield pl.DataFrame(pa.ipc.open_stream(files[bucket]).read_all())

    def entrants(
        self, candidates: Iterable[tuple[int, Candidate]], buckets: int, contested: KeyFilter | None = None
    ) -> Iterator[pl.DataFrame]:
        """What `Rules.losers` needs of the rows that are alive in these numbered candidates, and each key's bucket."""
        columns = [*self.rules.key, *self.rules.updated, "_delivery", "_row"]
        for index, candidate in candidates:
            for span, rows in self.read(candidate.part, columns) if candidate.alive.any() else ():
                alive, hashes = candidate.alive[span], hash_keys(rows, self.rules.key)
                chosen = np.flatnonzero(alive & contested.may_hold(hashes) if contested else alive)
                yield rows[chosen].with_columns(
                    _candidate=pl.lit(index, pl.Int32),
                    _position=chosen + span.start,
                    _bucket=spread(hashes[chosen], buckets),
                )

    def survivors(self, candidates: Sequence[Candidate]) -> Iterator[pl.DataFrame]:
        columns = self.rules.schema.names
        for candidate in (each for each in candidates if each.survivors):
            for span, rows in self.read(candidate.part, columns, _CELLS_AHEAD_OF_WRITER // len(columns)):
                yield rows.filter(candidate.alive[span])
