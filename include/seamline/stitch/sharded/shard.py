"""What the stages share: the run's setup, which shard each thing goes to, and a form in which to send records."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.project import TaggedTable
from seamline.config.sections import Stitch
from seamline.engine import Engine
from seamline.engine.stages import Notes, Shard, Stage, read_kept, run_stages
from seamline.kernels.compiled import Array, release_memory
from seamline.kernels.hashing import NO_VALUE
from seamline.kernels.texts import Texts
from seamline.stitch.fields import GIVEN, SURNAME
from seamline.stitch.records import RecordLayout, Records
from seamline.stitch.snapshot import SnapshotFiles
from seamline.stores import Store


@dataclass(frozen=True)
class ShardSetup:
    """What every shard knows."""

    tables: list[TaggedTable]
    layout: RecordLayout
    country: str
    settings: Stitch
    secret: bytes = field(repr=False)
    shards: int
    snapshot: SnapshotFiles
    """The one that this run writes. It has the shards' sizes once the records have been read."""

    @property
    def records(self) -> int:
        return sum(self.snapshot.sizes)

    def shard_of_row(self, rows: Array) -> Array:
        return np.searchsorted(self.snapshot.starts, rows, "right") - 1

    def shard_of_hash(self, hashes: Array | pl.Series) -> Array:
        """The shard of each 64-bit hash. Each shard has one range of them."""
        return np.asarray((np.asarray(hashes) >> 32) * self.shards >> 32)


StitchShard = Shard[ShardSetup]
StitchStage = Stage[ShardSetup]


@dataclass(frozen=True)
class Shards:
    """All the shards, as the process that runs the stages sees them."""

    engine: Engine
    store: Store
    setup: ShardSetup

    def run(self, *stages: StitchStage | tuple[StitchStage, ...]) -> Notes:
        """Run the stages in turn on every shard. Those in a tuple run together, with no shuffle between them."""
        groups = (stage if isinstance(stage, tuple) else (stage,) for stage in stages)
        return run_stages(self.engine, self.setup.shards, self.setup, *(partial(_each, group) for group in groups))

    def kept(self, name: str) -> pl.DataFrame:
        """The rows that all the shards have kept under a name."""
        return pl.concat(read_kept(self.store, self.engine.scratch, name, shard) for shard in range(self.setup.shards))


def _each(stages: Sequence[StitchStage], shard: StitchShard) -> None:
    for stage in stages:
        stage(shard)
    release_memory()


def first_row(shard: StitchShard) -> int:
    return int(shard.setup.snapshot.starts[shard.number])


def own_rows(shard: StitchShard) -> Array:
    """The numbers, among all records, of the shard's rows."""
    return first_row(shard) + np.arange(shard.setup.snapshot.sizes[shard.number], dtype=np.int32)


def each_kind(rows: pl.DataFrame, kinds: int) -> Iterator[pl.DataFrame]:
    """The rows of each `kind` from 0 on, so that one topic can carry every rule or group of slots."""
    found = rows.partition_by("kind", as_dict=True)
    return (found.pop((kind,), rows.clear()) for kind in range(kinds))


def of_kinds(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The inverse of `each_kind`."""
    return pl.concat(rows.with_columns(kind=pl.lit(kind, pl.Int16)) for kind, rows in enumerate(frames))


def portable(records: Records, packed: pl.Series, rows: Array) -> pl.DataFrame:
    """Each record's `row`, its `packed` text, and `marks` for what case, junk and frequencies have done to it."""
    values, rarity, spans, _, _ = records.cells
    is_swapped = spans[:, GIVEN, 0] > spans[:, SURNAME, 0]
    is_exact = map(records.is_matched_exactly, records.layout.spellings)
    flags = np.column_stack([values == NO_VALUE, is_swapped, *is_exact])
    marks = np.column_stack([rarity, np.packbits(flags, axis=1)])
    column = pa.FixedSizeListArray.from_arrays(marks.ravel(), marks.shape[1])
    return pl.DataFrame({"row": rows, "packed": packed, "marks": column})


def restore(rows: pl.DataFrame, layout: RecordLayout) -> Records:
    """The inverse of `portable`: records that are ready for comparing."""
    records, slots = Records.index(Texts.of(rows["packed"]), layout), len(layout.slots)
    marks = rows["marks"].to_numpy()
    flags = np.unpackbits(marks[:, slots:], axis=1).view(np.bool_)
    records.use_names_in_emails()
    records.swap(np.flatnonzero(flags[:, slots]), GIVEN, SURNAME)
    for flag, slot in enumerate(layout.spellings, slots + 1):
        records.match_exactly(np.flatnonzero(flags[:, flag]), slot)
    np.multiply(records.cells.values, ~flags[:, :slots], out=records.cells.values)
    records.cells.rarity[:] = marks[:, :slots]
    return records
