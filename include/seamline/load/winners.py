"""Decides which rows make up a table: per key, the greatest (updated, day, path, row)."""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.lake import Part
from seamline.lake.parts import read_part
from seamline.load.keys import HashSpool, KeyFilter, Mask, hash_keys, spread
from seamline.stores import Store

_REPEATS_PER_BUCKET = 400_000


@dataclass
class Candidate:
    """A part of a table or of history, whose rows compete for their keys."""

    part: Part
    deliveries: Collection[int] | None = None
    """If given, only these deliveries' rows compete."""
    keys: KeyFilter | None = None
    """If given, only rows with these keys compete."""
    alive: Mask = field(init=False)

    def __post_init__(self) -> None:
        self.alive = np.ones(self.part.rows, np.bool_)

    @property
    def survivors(self) -> int:
        return int(np.count_nonzero(self.alive))


@dataclass(frozen=True)
class Contest:
    store: Store
    schema: pa.Schema
    key: Sequence[str]
    updated: Sequence[str]
    ranks: Mapping[int, int]
    """Each delivery's place in the order of days and paths."""

    def decide(self, candidates: Sequence[Candidate]) -> Counter[int]:
        """Leave only winners alive, and count each delivery's losers. Of two copies of a row, the first is kept."""
        with HashSpool() as spool:
            for candidate in candidates:
                self._admit(candidate, spool)
            contested, repeats = spool.repeated()
        losers: Counter[int] = Counter()
        if not repeats:
            return losers
        for rivals in self._rivals(candidates, contested, buckets=repeats // _REPEATS_PER_BUCKET + 1):
            lost = self._losers(rivals)
            losers.update(dict(lost["_delivery"].value_counts().iter_rows()))
            for (index,), rows in lost.partition_by("_candidate", as_dict=True).items():
                candidates[index].alive[rows["_position"].to_numpy()] = False
        return losers

    def read(self, part: Part, columns: Sequence[str]) -> Iterator[tuple[slice, pa.RecordBatch]]:
        """A part's batches with their places in it. Columns that are younger than the part are null."""
        schema = pa.schema([self.schema.field(name) for name in dict.fromkeys(columns)])
        start = 0
        for batch in read_part(self.store, part, schema.names):
            held, size = set(batch.schema.names), batch.num_rows
            arrays = [batch[field.name] if field.name in held else pa.nulls(size, field.type) for field in schema]
            yield slice(start, start + size), pa.record_batch(arrays, schema=schema)
            start += size

    def _admit(self, candidate: Candidate, spool: HashSpool) -> None:
        deliveries = None if candidate.deliveries is None else np.fromiter(candidate.deliveries, np.int64)
        columns = [*self.key] if deliveries is None else [*self.key, "_delivery"]
        for span, batch in self.read(candidate.part, columns) if columns else ():
            alive = candidate.alive[span]
            if deliveries is not None:
                alive &= np.isin(batch["_delivery"].to_numpy(), deliveries)
            if self.key:
                hashes = hash_keys(pl.DataFrame(batch), self.key)
                if candidate.keys:
                    alive &= candidate.keys.may_hold(hashes)
                spool.add(hashes[alive])

    def _rivals(self, candidates: Sequence[Candidate], contested: KeyFilter, buckets: int) -> Iterator[pl.DataFrame]:
        """The rows of contested keys, a bucket at a time, with all of a key's rows in one bucket."""
        with ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(buckets)]
            writers: dict[int, pa.RecordBatchStreamWriter] = {}
            for rows in self._contested_rows(candidates, contested, buckets):
                for (bucket,), share in rows.partition_by("_bucket", as_dict=True, include_key=False).items():
                    table = share.to_arrow()
                    if bucket not in writers:
                        writers[bucket] = pa.ipc.new_stream(files[bucket], table.schema)
                    writers[bucket].write_table(table)
            for bucket, writer in writers.items():
                writer.close()
                files[bucket].seek(0)
                yield pl.DataFrame(pa.ipc.open_stream(files[bucket]).read_all())

    def _contested_rows(
        self, candidates: Sequence[Candidate], contested: KeyFilter, buckets: int
    ) -> Iterator[pl.DataFrame]:
        for index, candidate in enumerate(candidates):
            columns = [*self.key, *self.updated, "_delivery", "_row"]
            for span, batch in self.read(candidate.part, columns) if candidate.survivors else ():
                rows = pl.DataFrame(batch)
                hashes = hash_keys(rows, self.key)
                chosen = np.flatnonzero(candidate.alive[span] & contested.may_hold(hashes))
                yield rows[chosen].with_columns(
                    _candidate=pl.lit(index, pl.Int32),
                    _position=chosen + span.start,
                    _bucket=spread(hashes[chosen], buckets),
                )

    def _losers(self, rivals: pl.DataFrame) -> pl.DataFrame:
        rank = pl.col("_delivery").replace_strict(dict(self.ranks), return_dtype=pl.Int32)
        ordered = rivals.sort(*self.updated, rank, "_row", -pl.col("_candidate"))
        key = pl.struct(self.key) if len(self.key) > 1 else pl.col(self.key[0])
        return ordered.filter(~key.is_last_distinct()).select("_delivery", "_candidate", "_position")

    def survivors(self, candidates: Sequence[Candidate]) -> Iterator[pa.RecordBatch]:
        for candidate in candidates:
            for span, batch in self.read(candidate.part, self.schema.names) if candidate.survivors else ():
                yield batch.filter(pa.array(candidate.alive[span]))
