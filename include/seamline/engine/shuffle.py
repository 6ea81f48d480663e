"""How rows travel on a cluster: in compressed Arrow blocks, which Spark shuffles without looking inside."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, count

import polars as pl
import pyarrow as pa

from seamline.engine.base import OpenLake, Route
from seamline.engine.rows import Chunk, Frames, gathered
from seamline.engine.spark.tasks import Batches, task_number
from seamline.lake.parts import fresh_name
from seamline.lake.spill import encoded

ORDER = ("input", "task", "number")
BLOCKS = pa.schema([("share", pa.int32()), *((name, pa.int32()) for name in ORDER), ("block", pa.binary())])
_BLOCK_BYTES = 8 << 20
_SORTED_AT_ONCE = 64 << 20


def sent(frames: Frames, route: Route, position: int) -> Iterator[pa.Table]:
    """The blocks of the input at this position. Sorting them by ORDER puts a share's rows back as they were."""
    numbers = count()
    for frame in gathered(frames, _SORTED_AT_ONCE):
        routed = frame.with_columns(route(frame).alias("_seamline_share"))
        shares = routed.partition_by("_seamline_share", as_dict=True, include_key=False)
        blocks = [
            (share, position, task_number(), next(numbers), encoded(some, "lz4"))
            for (share,), rows in shares.items()
            for some in _cut(rows)
        ]
        if blocks:
            yield pa.table(list(map(list, zip(*blocks, strict=True))), BLOCKS)


def received(batches: Batches, inputs: int, kernel: Callable[[int, Sequence[Frames]], Frames]) -> Frames:
    """A partition is one share. Its first row has no block, and is there so that a share with no rows runs too."""
    rows = (row for batch in batches for row in batch.select(["share", "input", "block"]).to_pylist())
    row = next(rows, None)
    if row is None:
        return
    share, row = row["share"], next(rows, None)

    def frames(position: int) -> Frames:
        nonlocal row
        while row and row["input"] <= position:
            if row["input"] == position:
                yield pl.read_ipc_stream(row["block"])
            row = next(rows, None)

    yield from kernel(share, [frames(position) for position in range(inputs)])


def stored(lake: OpenLake, folder: str, frames: Frames) -> list[tuple[str, int, int, int]]:
    """Write one file, and give its path with each block's offset, length and rows."""
    blocks = (some for frame in gathered(frames, _BLOCK_BYTES) for some in _cut(frame))
    if (first := next(blocks, None)) is None:
        return []
    path, offset, found = f"{folder}/{fresh_name()}.arrows", 0, []
    with lake() as store, store.create(path) as file:
        for rows in chain([first], blocks):
            file.write(block := encoded(rows, "lz4"))
            found.append((path, offset, len(block), len(rows)))
            offset += len(block)
    return found


def chunks(lake: OpenLake, found: Iterable[tuple[str, int, int, int]]) -> list[Chunk]:
    return [Chunk(rows, partial(_loaded, lake, path, offset, length)) for path, offset, length, rows in found]


def _loaded(lake: OpenLake, path: str, offset: int, length: int) -> pl.DataFrame:
    with lake() as store, store.open(path) as file:
        file.seek(offset)
        return pl.read_ipc_stream(file.read(length))


def _cut(rows: pl.DataFrame) -> Frames:
    return rows.iter_slices(int(len(rows) * 2 * _BLOCK_BYTES / (rows.estimated_size() + 1)) + 1)
