"""What can be judged only once a file has ended."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from seamline.config.columns import Column
from seamline.context import counted
from seamline.errors import DataError, RejectsError
from seamline.lake.ledger import Parsed
from seamline.load.parse.cells import UNSETTLED
from seamline.load.parse.chunks import Shown
from seamline.load.parse.moments import DAY_FIRST, MONTH_FIRST
from seamline.load.parse.sorting import UNDATED_DELETE
from seamline.load.parse.zones import REMARKS

_SET_ORDER = "Set the column's `format` to dd/MM/yyyy or MM/dd/yyyy."
_REASONS_SHOWN = 6
_REMARKS_SHOWN = 10


def check_settled(name: str, column: Column, shown: Shown) -> None:
    day_first, month_first, open_row = (shown.get((name, each)) for each in (DAY_FIRST, MONTH_FIRST, UNSETTLED))
    if day_first and month_first:
        raise DataError(
            f"`{name}` has dates with the day first (row {day_first}) and with the month first (row {month_first})",
            f"{_SET_ORDER} Dates that cannot be read that way are then rejected.",
        )
    if open_row and column.kind in ("date", "datetime"):
        raise DataError(
            f"`{name}` has ambiguous dates (first in row {open_row}): none shows whether day or month comes first",
            _SET_ORDER,
        )
    if open_row:
        raise DataError(
            f"`{name}` has ambiguous numbers (first in row {open_row}): "
            "none shows whether the mark before three digits is a decimal mark or groups thousands",
            'Set the column\'s `decimal_mark` to "." or ",".',
        )


def remarks(name: str, shown: Shown, zone: str) -> Iterator[str]:
    for remark in (*REMARKS, UNDATED_DELETE):
        if row := shown.get((name, remark)):
            yield f"`{name}` {remark.format(zone=zone)} (first in row {row})"


def check_bad_rows(reasons: Mapping[tuple[str | None, str], int], read: int, limit: float) -> None:
    rejected = sum(reasons.values())
    # As a float, 29% of 100 rows is less than 29.
    if rejected <= Fraction(limit).limit_denominator(10**9) * read:
        return
    raise RejectsError(
        f"{rejected:,} of {read:,} rows are bad, which is over `max_bad_rows` ({limit * 100:g}%), so nothing loaded. "
        + listed_reasons(reasons),
        "Correct the file or the feed's columns, or raise `max_bad_rows`.",
    )


def listed_reasons(reasons: Mapping[tuple[str | None, str], int]) -> str:
    commonest = Counter(reasons).most_common(_REASONS_SHOWN)
    counts = [f"`{column}` {why}: {count:,}" if column else f"{why}: {count:,}" for (column, why), count in commonest]
    if others := sum(reasons.values()) - sum(count for _, count in commonest):
        counts.append(f"other reasons: {others:,}")
    return "; ".join(counts)


def warnings_of(feed: str, files: Sequence[Parsed]) -> list[str]:
    warnings = []
    if new := dict.fromkeys(name for file in files for name in file.new_columns):
        warnings.append(f"columns left out, because the feed `{feed}` does not declare them: {', '.join(new)}")
    if absent := Counter(name for file in files for name in file.absent_columns):
        listed = ", ".join(f"{name} ({counted(count, 'file')})" for name, count in absent.items())
        warnings.append(f"columns of the feed `{feed}` left null, because files lack them: {listed}")
    others = [warning for file in files for warning in file.warnings]
    if len(others) > _REMARKS_SHOWN:
        others[_REMARKS_SHOWN:] = [f"and {counted(len(others) - _REMARKS_SHOWN, 'more warning')}"]
    return warnings + others
