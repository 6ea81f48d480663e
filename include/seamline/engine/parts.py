"""How tasks use the lake: which of a table's parts each takes, how it reads them, and a folder for scratch files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

import polars as pl

from seamline.errors import SeamlineError
from seamline.lake.lake import SCRATCH
from seamline.lake.parts import Part, fresh_id, read_frames
from seamline.stores import Store

Item = TypeVar("Item")
OpenLake = Callable[[], AbstractContextManager[Store]]
"""Opens the lake's store, in this process or in an executor: `with lake() as store`."""

_ROWS_A_TASK = 500_000


@contextmanager
def scratch_folder(store: Store) -> Iterator[str]:
    """A fresh folder of the lake, which lasts as long as the block."""
    folder = f"{SCRATCH}/{fresh_id()}"
    try:
        yield folder
    finally:
        with suppress(SeamlineError):  # Maintenance sweeps up what is left.
            store.delete_folder(folder)


def packed(items: Iterable[Item], size: Callable[[Item], int], most: int) -> Iterator[list[Item]]:
    """Groups of neighbouring items whose sizes add up to no more than `most`. A larger item is a group by itself."""
    group: list[Item] = []
    total = 0
    for item in items:
        if group and total + size(item) > most:
            yield group
            group, total = [], 0
        group.append(item)
        total += size(item)
    if group:
        yield group


def in_tasks(parts: Sequence[Part]) -> list[list[Part]]:
    """The parts that each task reads, in order."""
    return list(packed(parts, lambda part: part.rows, _ROWS_A_TASK))


def scan(
    lake: OpenLake, parts: Sequence[Part], empty: pl.DataFrame, where: pl.Expr | None = None
) -> Iterator[pl.DataFrame]:
    """The parts' rows, with the columns of `empty`. One part is read at a time, or polars would read far ahead."""
    with lake() as store:
        for part in parts:
            yield from read_frames(store, part, empty, where)
