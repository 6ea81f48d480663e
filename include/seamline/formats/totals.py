"""The row of totals under a spreadsheet's data, which would otherwise load as one more customer."""

import re
from collections.abc import Iterator
from dataclasses import replace

from seamline.formats.rows import BadRow, Rows

_LABEL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?", re.IGNORECASE)
_AMOUNT = re.compile(r"[-+$€£(\s]*\d[\d\s.,]*[%$€£)]?")
_REASON = "a row of totals (`read.footer_rows: 1` leaves it out)"


def refuse_totals(batches: Iterator[Rows]) -> Iterator[Rows]:
    """`batches` are text, and there is at least one."""
    last = next(batches)
    for rows in batches:
        yield last
        last = rows
    count = last.batch.num_rows
    if count > 1 and _is_totals(last):
        text = ",".join(column[-1].as_py() or "" for column in last.batch.columns)
        bad = sorted([*last.bad, BadRow(int(last.numbers[-1]), _REASON, text)])
        last = replace(last, batch=last.batch.slice(0, count - 1), numbers=last.numbers[:-1], bad=bad)
    yield last


def _is_totals(rows: Rows) -> bool:
    """A label and then only amounts. Total is also a name, so the row must differ from the one above in kind."""
    columns = map(rows.batch.column, range(rows.batch.num_columns))
    labels = next((column for column in columns if column[-1].is_valid), None)
    if labels is None or not _LABEL.fullmatch(labels[-1].as_py().strip()):
        return False
    above, row = (list(each.values()) for each in rows.batch.slice(rows.batch.num_rows - 2).to_pylist())
    _, *amounts = filter(None, row)
    has_gaps = any(upper and not lower for upper, lower in zip(above, row, strict=True))
    under_an_id = bool(re.search(r"\d", labels[-2].as_py() or ""))
    return bool(amounts) and all(map(_AMOUNT.fullmatch, amounts)) and (has_gaps or under_an_id)
