"""What a Spark task does with a stage. Executors import this, and not the client."""

from collections.abc import Iterator, Sequence
from itertools import chain

import pyarrow as pa

from seamline.engine.spark.places import Place
from seamline.stitch.sharded.exchange import Notes, ShardSetup, Stage, run_here, work


def begin(lake: Place, setup: ShardSetup, stage: Stage, number: int) -> list[pa.Table]:
    with lake.opened() as store:
        return [work(setup, store, stage, number, [])]


def carry_on(lake: Place, setup: ShardSetup, stage: Stage, mail: Iterator[pa.RecordBatch]) -> list[pa.Table]:
    """The mail is one shard's, and always holds that shard's notes."""
    first = next(mail)
    with lake.opened() as store:
        return [work(setup, store, stage, first["to"][0].as_py(), chain([first], mail))]


def do_all(lake: Place, setup: ShardSetup, stages: Sequence[Stage]) -> Notes:
    with lake.opened() as store:
        return run_here(setup, store, stages)
