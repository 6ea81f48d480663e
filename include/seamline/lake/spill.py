"""Rows set aside on disk, so that memory stays bounded."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, Literal, TypeVar

import polars as pl

Group = TypeVar("Group", bound=Hashable)
Compression = Literal["uncompressed", "lz4"]


def encoded(rows: pl.DataFrame, compression: Compression = "uncompressed") -> bytes:
    """The rows as an Arrow stream. String views are left out: they would drag along the text of dropped rows."""
    return rows.write_ipc_stream(None, compression=compression, compat_level=pl.CompatLevel.oldest()).getvalue()


class SpillFile:
    """An unnamed temporary file that is only appended to."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - see close

    def close(self) -> None:
        self._file.close()

    def add(self, content: bytes) -> Callable[[], bytes]:
        """Append the bytes, and return a function that reads them back."""
        offset, size = self._file.tell(), self._file.write(content)
        self._file.flush()
        return lambda: os.pread(self._file.fileno(), size, offset)


class Spill(Generic[Group]):
    """Groups of rows in a temporary file. Each group keeps the order in which its rows were added."""

    def __init__(self) -> None:
        self._file = SpillFile()
        self._batches: dict[Group, list[tuple[int, Callable[[], bytes]]]] = defaultdict(list)

    def close(self) -> None:
        self._file.close()

    @property
    def groups(self) -> list[Group]:
        return [group for group, batches in self._batches.items() if batches]

    def rows(self, group: Group) -> int:
        return sum(rows for rows, _ in self._batches[group])

    def add(self, group: Group, frame: pl.DataFrame) -> None:
        if len(frame):
            self._batches[group].append((len(frame), self._file.add(encoded(frame))))

    def sort_into(self, frames: Iterable[pl.DataFrame], group: pl.Expr) -> None:
        """Add each row to the group that the expression gives it."""
        for frame in frames:
            parts = frame.with_columns(_group=group).partition_by("_group", as_dict=True, include_key=False)
            for (value,), part in parts.items():
                self.add(value, part)

    def frames(self, group: Group, start: int = 0, stop: int | None = None) -> Iterator[pl.DataFrame]:
        """The group's rows from `start` up to `stop`."""
        position = 0
        for rows, read in self._batches[group]:
            first, last = max(start - position, 0), rows if stop is None else min(stop - position, rows)
            if first < last:
                yield pl.read_ipc_stream(read())[first:last]
            position += rows
