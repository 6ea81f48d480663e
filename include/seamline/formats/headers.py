"""The rows around a table's data: its header, whose names are matched to a feed's columns, and a row of totals."""

import re
import unicodedata
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import lru_cache

from seamline.errors import DataError
from seamline.formats.rows import BadRow, Member, Rows
from seamline.limits import check_width

SAMPLE_ROWS = 40
Cells = Sequence[str]

_IGNORED = re.compile(r"[\s\ufeff\u200b_.\-\u2010-\u2015]+")
_VALUE = re.compile(r"[-+$€£(]?\d[\d\s.,:/%()T-]*|.+@.+")
_TOTALS_LABEL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?", re.IGNORECASE)
_AMOUNT = re.compile(r"[-+$€£(\s]*\d[\d\s.,]*[%$€£)]?")
_IS_TOTALS = "a row of totals (`read.footer_rows: 1` leaves it out)"


@lru_cache(maxsize=4096)
def header_key(name: str) -> str:
    """What is left of a name without its case, spaces, byte-order mark, hyphens, underscores and dots."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", name).casefold())


def count_wanted(cells: Iterable[str], wanted: Sequence[str]) -> int:
    """How many of the wanted names are among the cells."""
    return len(set(map(header_key, wanted)).intersection(map(header_key, cells))) if wanted else 0


def is_header(cells: Cells, wanted: Sequence[str]) -> bool:
    """Whether a row has too many of the wanted names to be anything else."""
    return count_wanted(cells, wanted) > max(1, len(wanted) // 2)


def find_header(rows: Sequence[Cells], wanted: Sequence[str]) -> int:
    """The header's place among a table's first rows, of which at least one is not empty."""
    for index, cells in enumerate(rows):
        if is_header(cells, wanted):
            if index and len(rows[index - 1]) == len(cells) and _looks_like_data(rows[index - 1]):
                raise DataError(
                    "what look like rows of data lie above the header",
                    "Ask the sender to put the header first, or set `read.skip_rows` if they are a title.",
                )
            return index
    matches = [count_wanted(cells, wanted) for cells in rows]
    if any(matches):
        return matches.index(max(matches))
    return _header_by_shape(rows)


def _has_values(cells: Cells) -> bool:
    return any(_VALUE.fullmatch(cell.strip()) for cell in cells)


def _looks_like_data(cells: Cells) -> bool:
    return 2 * sum(map(bool, cells)) > len(cells) and _has_values(cells) and not cells[0].strip().endswith(":")


def _header_by_shape(rows: Sequence[Cells]) -> int:
    """The header's place when no names are known: the first row, or the first full one if a title lies above it."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    first = next(index for index, count in enumerate(filled) if count)
    widths = Counter(len(cells) for cells, count in zip(rows, filled, strict=True) if count)
    usual = max(widths, key=lambda width: (widths[width], width))
    widest = max((index for index, cells in enumerate(rows) if len(cells) == usual), key=filled.__getitem__)
    title = max(filled[:widest], default=0)
    if not 0 < title < filled[widest] or _has_values(rows[widest]):
        return first
    set_apart = not filled[widest - 1]
    is_phrase = title == 1 and " " in "".join(rows[first]).strip()
    # Names of groups of columns leave gaps between them.
    has_gaps = not all(rows[first][1:-1]) and any(map(_has_values, rows[widest + 1 : widest + 2]))
    return widest if set_apart or is_phrase or has_gaps or 2 * title < filled[widest] else first


def unnamed(place: int) -> str:
    return f"column_{place + 1}"


def column_names(header: Cells, wanted: Sequence[str]) -> list[str]:
    """Distinct names for a header's cells. Two that could fill the same column are an error."""
    check_width(len(header))
    names = [cell.strip().strip("\ufeff") or unnamed(place) for place, cell in enumerate(header)]
    keys = [header_key(name) for name in names] if wanted else names
    if len(set(keys)) == len(keys):
        return names
    counts = Counter(keys)
    for name in wanted or names:
        key = header_key(name) if wanted else name
        if counts[key] > 1:
            # The first row of a file with no header is data, so only the feed's own names are safe to show.
            places = " and ".join(str(place + 1) for place, each in enumerate(keys) if each == key)
            raise DataError(
                f"columns {places} have the same name" + (f", `{name}`" if wanted else ""),
                "Ask the sender to rename one, or name them all with `read.names`, `header: false` and `skip_rows: 1`.",
            )
    return [f"{name} ({place + 1})" if counts[keys[place]] > 1 else name for place, name in enumerate(names)]


def names_without_header(member: Member, width: int) -> list[str]:
    check_width(width)
    return list(member.reading.names or member.wanted) or [unnamed(place) for place in range(width)]


def no_header() -> DataError:
    return DataError(
        "the file is empty, without even a header",
        "Ask the sender whether the export failed. A file with no rows should still name its columns.",
    )


def refuse_totals(batches: Generator[Rows, None, None]) -> Iterator[Rows]:
    """Reject a last row of totals, which would load as one more customer. There is at least one batch, of text."""
    with closing(batches):
        last = next(batches)
        for rows in batches:
            yield last
            last = rows
    count = last.batch.num_rows
    if count > 1 and _is_totals(last):
        text = ",".join(column[-1].as_py() or "" for column in last.batch.columns)
        bad = sorted([*last.bad, BadRow(int(last.numbers[-1]), _IS_TOTALS, text)])
        last = replace(last, batch=last.batch.slice(0, count - 1), numbers=last.numbers[:-1], bad=bad)
    yield last


def _is_totals(rows: Rows) -> bool:
    """Whether the last row is a label and then only amounts.

    Total is also a name, so the row must have gaps that the one above lacks, or its label must stand under an id.
    """
    columns = map(rows.batch.column, range(rows.batch.num_columns))
    labels = next((column for column in columns if column[-1].is_valid), None)
    if labels is None or not _TOTALS_LABEL.fullmatch(labels[-1].as_py().strip()):
        return False
    above, row = (list(each.values()) for each in rows.batch.slice(rows.batch.num_rows - 2).to_pylist())
    _, *amounts = filter(None, row)
    has_gaps = any(upper and not lower for upper, lower in zip(above, row, strict=True))
    under_an_id = bool(re.search(r"\d", labels[-2].as_py() or ""))
    return bool(amounts) and all(map(_AMOUNT.fullmatch, amounts)) and (has_gaps or under_an_id)
