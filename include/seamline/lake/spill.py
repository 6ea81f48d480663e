"""Rows set aside on disk, so that memory stays bounded."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, Literal, NamedTuple, TypeVar

import polars as pl

Group = TypeVar("Group", bound=Hashable)


def encoded(rows: pl.DataFrame, compression: Literal["uncompressed", "lz4"] = "uncompressed") -> bytes:
    """As an Arrow stream with no string views, which would drag along the text of rows that were filtered out."""
    return rows.write_ipc_stream(None, compression=compression, compat_level=pl.CompatLevel.oldest()).getvalue()


class _Chunk(NamedTuple):
    offset: int
    size: int
    rows: int


class Spill(Generic[Group]):
    """Groups of rows in one unnamed temporary file. Each group keeps the order in which its rows were added."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - see close
        self._chunks: dict[Group, list[_Chunk]] = defaultdict(list)

    def close(self) -> None:
        self._file.close()

    @property
    def groups(self) -> list[Group]:
        return [group for group, chunks in self._chunks.items() if chunks]

    def rows(self, group: Group) -> int:
        return sum(chunk.rows for chunk in self._chunks[group])

    def add(self, group: Group, frame: pl.DataFrame) -> None:
        if frame.is_empty():
            return
        self._chunks[group].append(_Chunk(self._file.tell(), self._file.write(encoded(frame)), frame.height))
        self._file.flush()

    def sort_into(self, frames: Iterable[pl.DataFrame], group: pl.Expr) -> None:
        for frame in frames:
            parts = frame.with_columns(_group=group).partition_by("_group", as_dict=True, include_key=False)
            for (value,), part in parts.items():
                self.add(value, part)

    def frames(self, group: Group, start: int = 0, stop: int | None = None) -> Iterator[pl.DataFrame]:
        """The group's rows from `start` up to `stop`."""
        position = 0
        for chunk in self._chunks[group]:
            first, last = max(start - position, 0), chunk.rows if stop is None else min(stop - position, chunk.rows)
            if first < last:
                yield pl.read_ipc_stream(os.pread(self._file.fileno(), chunk.size, chunk.offset))[first:last]
            position += chunk.rows
