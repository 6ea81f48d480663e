"""Reads the row count that a control file states."""

import re

from seamline.errors import DataError
from seamline.stores import Entry, Store

_NUMBER = r"\d{1,3}(?:,\d{3})+(?!\d)|\d+"
_LABELLED = re.compile(
    rf"(?:rows|records|(?:row|record)[ _-]?count|\bcount)[\"']?[ \t]*[:=,;|\t ][ \t\"']*({_NUMBER})", re.I
)
_LARGEST = 65_536


def stated_rows(store: Store, entry: Entry) -> int:
    """The count: a bare number, or one labelled as in `rows=120` or `{"record_count": 120}`."""
    with store.open(entry.path) as file:
        text = file.read(_LARGEST).decode("utf-8-sig", errors="replace").strip()
    counts = {text} if re.fullmatch(_NUMBER, text) else set(_LABELLED.findall(text))
    if len(counts) != 1:
        raise DataError(
            "the control file does not state exactly one row count",
            "It should hold a bare number, or a line like `rows=120`. If it is only a signal, name it as `marker`.",
            file=entry.path,
        )
    return int(counts.pop().replace(",", ""))
