"""Which ids stand for somebody."""

from collections.abc import Iterator, Sequence

import polars as pl

from seamline.config.events import Events
from seamline.config.placeholders import NON_KEYS, ONLY_ZEROS
from seamline.lake import Table

IDS = ("userId", "anonymousId")


def usable(column: str, settings: Events) -> pl.Expr:
    """The id, or null if it is a placeholder."""
    folded = pl.col(column).str.strip_chars(" \t\r\n\"'").str.to_lowercase()
    ignored = ["", *NON_KEYS, *(each.strip().lower() for each in settings.ignore_ids)]
    return pl.when(~folded.is_in(ignored) & ~folded.str.contains(ONLY_ZEROS)).then(pl.col(column).str.strip_chars())


def read_events(events: Table, settings: Events, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Batches with usable ids only. `has_placeholder` marks the events that had another."""
    for batch in events.batches([*IDS, "timestamp", *columns]):
        rows = pl.DataFrame(batch)
        ids = rows.select(usable(name, settings) for name in IDS)
        lost = [rows[name].is_not_null() & ids[name].is_null() for name in IDS]
        yield rows.with_columns(*ids, has_placeholder=lost[0] | lost[1])
