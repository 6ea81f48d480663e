"""Which ids stand for somebody."""

from collections.abc import Sequence

import polars as pl

from seamline.config.events import Events
from seamline.config.placeholders import NON_KEYS, ONLY_ZEROS
from seamline.engine import Engine, Frames, Rows
from seamline.engine.parts import in_tasks
from seamline.lake import Part, Table
from seamline.lake.parts import read_part

IDS = ("userId", "anonymousId")


def usable(column: str, settings: Events) -> pl.Expr:
    """The id, or null if it is a placeholder."""
    folded = pl.col(column).str.strip_chars(" \t\r\n\"'").str.to_lowercase()
    ignored = ["", *NON_KEYS, *(each.strip().lower() for each in settings.ignore_ids)]
    return pl.when(~folded.is_in(ignored) & ~folded.str.contains(ONLY_ZEROS)).then(pl.col(column).str.strip_chars())


def read_events(engine: Engine, events: Table, settings: Events, columns: Sequence[str]) -> Rows:
    """With usable ids only. `has_placeholder` marks the events that had another."""

    def cleaned(rows: pl.DataFrame) -> pl.DataFrame:
        ids = rows.select(usable(name, settings) for name in IDS)
        lost = [rows[name].is_not_null() & ids[name].is_null() for name in IDS]
        return rows.with_columns(*ids, has_placeholder=lost[0] | lost[1])

    # Unlike polars, pyarrow can read a part of a struct, such as `context.page`.
    def read(parts: list[Part]) -> Frames:
        with lake() as store:
            yield from (pl.DataFrame(batch) for part in parts for batch in read_part(store, part, wanted))

    lake, wanted = engine.lake, [*IDS, "timestamp", *columns]
    empty = pl.DataFrame(events.schema.empty_table())
    return engine.spread(in_tasks(events.parts), read, empty, events.rows).map(cleaned)
