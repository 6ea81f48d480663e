"""Makes a delivery's files in a cluster's executors. They are the very files that one process would make."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from seamline.engine import Engine
from seamline.export.files import File, FileMaker, archives
from seamline.export.partitions import paths_of, require_few
from seamline.export.select import Outgoing
from seamline.export.staging import Staging


def make_files(engine: Engine, maker: FileMaker, staging: Staging, tables: list[Outgoing]) -> list[File]:
    make = _by_partition if maker.layout.partition_columns else _by_range
    files = [file for outgoing in tables for file in make(engine, maker, staging, outgoing)]
    if maker.layout.archive:
        files = engine.gather(archives(files), lambda archive: maker.bundle(staging, *archive))
    return maker.named(files)


def _by_range(engine: Engine, maker: FileMaker, staging: Staging, outgoing: Outgoing) -> Iterator[File]:
    """Only a split by rows says beforehand where files begin. Otherwise one task makes them all."""
    rows, parts = outgoing.rows.keep(), partial(maker.parts, staging, outgoing.table, outgoing.empty)
    total = max(rows.size, 1)
    each = maker.split.rows if maker.split and maker.split.rows and maker.split.size is None else total
    step = each * max(total // engine.shares(total) // each, 1)
    pieces = [(rows.piece(start, start + step), start // each) for start in range(0, total, step)]
    for files in engine.gather(pieces, lambda piece: list(parts(*piece))):
        yield from files


def _by_partition(engine: Engine, maker: FileMaker, staging: Staging, outgoing: Outgoing) -> Iterator[File]:
    rows, table, count = outgoing.rows, outgoing.table, engine.shares(outgoing.rows.size)
    parts = partial(maker.parts, staging, table, rows.empty)

    def route(frame: pl.DataFrame) -> pl.Series:
        # Paths that differ only in case must meet, to be set apart.
        return paths_of(frame, maker.layout, maker.values[table], {}).str.to_lowercase().hash() % count

    shared_out = engine.exchange(count, [(rows, route)], lambda _, inputs: inputs[0], rows.empty, rows.size)
    files = [file for some in engine.each(shared_out, lambda frames: list(parts(frames))) for file in some]
    require_few(len({file.partition for file in files}), maker.layout.partition_columns)
    yield from sorted(files, key=lambda file: file.partition)
