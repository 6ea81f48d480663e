"""Bounds on what a file or a reply may hold, set well above what real ones do. docs/limits.md lists them."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any

from seamline.errors import DataError

ROW_BYTES = 16 << 20
COLUMNS = 10_000
NESTING = 64
ARCHIVE_DEPTH = 5
ARCHIVE_MEMBERS = 100_000
EXPANSION_ALLOWANCE = 256 << 20
"""Bytes that any file may unpack to, before a ratio applies."""
DEFLATE_RATIO = 500
"""Deflate reaches 1,030 on one byte repeated, and about 300 on rows that differ only in their ids."""
STRONG_RATIO = 4_000
"""For bzip2, xz, Zstandard and Parquet's encodings, which compress such rows much further."""
PAGE_BYTES = 128 << 20
"""The most that a reply held in memory may take: one page of several, a token, or the answer to an export."""

_CONTAINERS = (list, tuple, set, frozenset)
_SCALARS = frozenset((str, int, float, bool, type(None)))


class LimitError(DataError):
    """Input past a limit. After other faults the rest is read, to see whether it was damaged; after this it is not."""


class Expansion:
    """How far one file, as received, may grow through all of its layers."""

    def __init__(self, packed: Callable[[], int]) -> None:
        self.packed = packed
        """The bytes of the file that have been read so far."""
        self.ratio = DEFLATE_RATIO

    def allow_strong_compression(self) -> None:
        self.ratio = STRONG_RATIO

    def check(self, unpacked: int) -> None:
        if unpacked > EXPANSION_ALLOWANCE + self.ratio * self.packed():
            raise expands_too_far(self.ratio)


def expands_too_far(ratio: int) -> LimitError:
    return LimitError(
        f"the data unpacks to over {ratio:,} times its size", "If it is real, ask for it as plain, uncompressed text."
    )


def row_too_long(remedy: str = "Ask the sender for smaller records.") -> LimitError:
    return LimitError(f"a row is longer than {ROW_BYTES >> 20} MiB", remedy)


def too_deep() -> LimitError:
    return LimitError(f"values are nested over {NESTING} deep", "Ask the sender for flatter records.")


def too_many_members() -> LimitError:
    return LimitError(f"the archive holds over {ARCHIVE_MEMBERS:,} files", "Ask for it in parts.")


def check_page(size: int) -> None:
    if size > PAGE_BYTES:
        raise LimitError(f"a reply is over {PAGE_BYTES >> 20} MiB", "Ask for smaller pages, or check the `url`.")


def check_width(width: int) -> None:
    if width > COLUMNS:
        raise LimitError(f"there are over {COLUMNS:,} columns", "Check `read.delimiter` or `read.row_path`.")


def check_nesting(value: Any) -> int:
    """Refuse a value that is nested too deep, and return how many values it holds. A flat record is one level."""
    level: Iterable[Any] = [value]
    values = 0
    for _ in range(NESTING + 1):
        nested = [each for each in level if type(each) not in _SCALARS and isinstance(each, (Mapping, *_CONTAINERS))]
        if not nested:
            return values
        values += sum(map(len, nested))
        level = chain.from_iterable(each if isinstance(each, _CONTAINERS) else each.values() for each in nested)
    raise too_deep()
