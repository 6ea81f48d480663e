"""Text whose columns are told apart by their places in the line."""

from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from seamline.formats.headers import count_wanted
from seamline.formats.rows import BadRow, Member, Rows, empty_as_null
from seamline.formats.text import check_utf8, line_blocks, line_bounds

_PADDING = " \0\r\n"


def read(member: Member) -> Iterator[Rows]:
    first_line = 1 + (member.reading.skip_rows or 0)
    may_be_header, is_empty = member.reading.header is not False, True
    with closing(line_blocks(member)) as blocks:
        for block in blocks:
            check_utf8(block, first_line)
            bounds = line_bounds(block)
            buffers = [None, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(block)]
            lines = pc.ascii_rtrim(pa.Array.from_buffers(pa.string(), len(bounds) - 1, buffers), _PADDING)
            lengths = pl.Series(lines).str.len_chars().to_numpy()
            used = np.flatnonzero(lengths)
            if may_be_header and len(used):
                may_be_header = False
                if _is_header(member, lines.take(used[:1])):
                    used = used[1:]
            kept = lines if len(used) == len(lines) else lines.take(used)
            yield _rows(member, kept, lengths[used], used + first_line)
            first_line, is_empty = first_line + len(lines), False
    if is_empty:
        yield member.no_rows(list(member.reading.widths))


def _is_header(member: Member, line: pa.Array) -> bool:
    names = list(member.reading.widths)
    cells = [column[0].as_py() or "" for column in _cut(member, line).columns]
    return member.reading.header or 2 * count_wanted(cells, names) > len(names)


def _rows(member: Member, lines: pa.Array, lengths: np.ndarray, numbers: np.ndarray) -> Rows:
    """Cut the lines into cells, and reject those that are too long. Editors drop the spaces that end a short one."""
    width = sum(member.reading.widths.values())
    fits = lengths <= width
    reason = f"longer than the {width} characters of `read.widths`"
    bad = [BadRow(int(numbers[row]), reason, lines[row].as_py()) for row in np.flatnonzero(~fits)]
    return member.rows(_cut(member, lines.filter(fits) if bad else lines), numbers[fits], bad)


def _cut(member: Member, lines: pa.Array) -> pa.RecordBatch:
    widths = member.reading.widths
    places = zip(accumulate(widths.values(), initial=0), widths.values(), strict=False)
    cells = (pl.nth(0).str.slice(start, width).str.strip_chars(_PADDING).alias(str(start)) for start, width in places)
    columns = pl.LazyFrame({"line": lines}).select(cells).collect(engine="streaming")
    views = (each.to_arrow(compat_level=pl.CompatLevel.newest()) for each in columns)
    return pa.RecordBatch.from_arrays([empty_as_null(each.cast(pa.string())) for each in views], [*widths])
