"""Bounds on what a file may hold, set well above what real files do."""

from seamline.errors import DataError

ROW_BYTES = 16 << 20
COLUMNS = 10_000
NESTING = 64
ARCHIVE_DEPTH = 5
ARCHIVE_MEMBERS = 100_000
EXPANSION_RATIO = 500
EXPANSION_ALLOWANCE = 256 << 20
"""Bytes that any file may unpack to, before the ratio applies."""


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > EXPANSION_ALLOWANCE + EXPANSION_RATIO * packed:
        raise DataError(
            f"the file unpacks to over {EXPANSION_RATIO} times its size", "If it is real data, ask for it uncompressed."
        )
