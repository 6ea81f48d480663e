"""Works out which rows were added, changed and removed since the last delivery."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import date
from typing import Any

import polars as pl

from seamline.config.exports import Export
from seamline.errors import ConfigError, DataError
from seamline.export.check import CHANGE_TYPE
from seamline.export.records import Records
from seamline.export.rows import Outgoing, Selection
from seamline.export.spill import Spill
from seamline.lake.parts import Part, PartWriter, read_part
from seamline.lake.table import stored_schema

# Removals come first: where the whole row is the key, a change is a removal and then an addition.
CHANGE_TYPES = ("removed", "changed", "added")
_BUCKET_ROWS = 250_000


class Baselines:
    """The states that the destination may be in, oldest first.

    Usually there is one. After a delivery that was cut short, or whose files a correction is about to replace, nobody
    knows which the recipient has read, so the next sends whatever differs from any of them.
    """

    def __init__(self, records: Records, day: date) -> None:
        self._records = records
        self._day = day
        saved = records.read("baselines") or {"day": str(day), "settled": False, "states": [{}]}
        self.last_day = date.fromisoformat(saved["day"])
        self._states: list[dict[str, Any]] = saved["states"][-1 if saved["settled"] and self.last_day < day else 0 :]
        self._next: dict[str, Any] = {}

    def changes(self, export: Export, selection: Selection, key: tuple[str, ...]) -> Outgoing:
        name = selection.table.name
        empty = selection.hashed(selection.empty).with_columns(pl.lit("").alias(CHANGE_TYPE))
        frames = self._compare(selection, key)
        return Outgoing(name, export.target_of(name), empty, frames, selection.counts, key, name not in self._states[0])

    def begin(self) -> None:
        """Call before anything is sent."""
        same = [state for state in self._states if _contents(state) == _contents(self._next)]
        self._states.append(same[0] if same else self._next)
        self._save(settled=False)

    def settle(self) -> None:
        self._save(settled=True)

    def tidy(self) -> None:
        """Delete the copies of rows that no saved state needs."""
        states = (self._records.read("baselines") or {}).get("states", [])
        needed = {path for state in states for table in state.values() for path, _ in table["parts"]}
        self._records.store.delete(set(self._records.paths("baselines")) - needed)

    def _save(self, *, settled: bool) -> None:
        # A repeat of the state before it adds nothing.
        states = [state for index, state in enumerate(self._states) if not index or state != self._states[index - 1]]
        self._records.write("baselines", {"day": str(self._day), "settled": settled, "states": states})

    def _compare(self, selection: Selection, key: tuple[str, ...]) -> Iterator[pl.DataFrame]:
        name = selection.table.name
        earlier = [[Part(*part) for part in state.get(name, {}).get("parts", ())] for state in self._states]
        schema = stored_schema(selection.empty.to_arrow().schema)
        with PartWriter(self._records.store, f"{self._records.folder}/baselines", schema) as writer:
            for frame in selection.frames():
                writer.write(frame.to_arrow())
        self._next[name] = {"parts": [list(part) for part in writer.parts], "content": selection.content}
        versions = [writer.parts, *earlier]
        buckets = max(sum(part.rows for part in parts) for parts in versions) // _BUCKET_ROWS + 1
        sides = [self._read(parts, selection, key) for parts in versions]
        yield from _differences(sides, selection.hashed(selection.empty), key, buckets, selection.counts)

    def _read(self, parts: Sequence[Part], selection: Selection, key: tuple[str, ...]) -> Iterator[pl.DataFrame]:
        """A state's rows in today's columns. Hashing comes last, so that a newly hashed column never leaves as text."""
        for part in parts:
            for batch in read_part(self._records.store, part):
                frame = pl.DataFrame(batch)
                if not set(key) <= set(frame.columns):
                    raise ConfigError(
                        "the key has a column that was not in the last delivery, so rows cannot be matched",
                        "Send the new column once before making it the key, or rename the export to start afresh.",
                    )
                yield selection.hashed(
                    frame.with_columns(
                        (pl.col(column) if column in frame else pl.lit(None)).cast(kind, strict=False).alias(column)
                        for column, kind in selection.empty.schema.items()
                    ).select(selection.columns)
                )


def _contents(state: dict[str, Any]) -> dict[str, str]:
    return {table: saved["content"] for table, saved in state.items()}


def _differences(
    sides: Sequence[Iterable[pl.DataFrame]], empty: pl.DataFrame, key: Sequence[str], buckets: int, counts: Counter[str]
) -> Iterator[pl.DataFrame]:
    """Compares the first side with the others, a bucket of keys at a time."""
    with ExitStack() as stack:
        found = stack.enter_context(closing(Spill[str]()))
        spills = [stack.enter_context(closing(Spill[int]())) for _ in sides]
        for spill, frames in zip(spills, sides, strict=True):
            spill.sort_into(frames, pl.struct(key or empty.columns).hash() % buckets)
        for bucket in range(buckets):
            current, *earlier = (pl.concat([empty, *spill.frames(bucket)]) for spill in spills)
            for kind, rows in zip(CHANGE_TYPES, _compare_bucket(current, earlier, key), strict=True):
                found.add(kind, rows.with_columns(pl.lit(kind).alias(CHANGE_TYPE)))
        for kind in CHANGE_TYPES:
            counts[kind] = found.rows(kind)
            yield from found.frames(kind)


def _compare_bucket(
    current: pl.DataFrame, earlier: list[pl.DataFrame], key: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    if not key:
        key, current = current.columns, current.unique(maintain_order=True)
    elif current.select(key).is_duplicated().any():
        raise DataError(
            f"several rows have the same {', '.join(key)}, so a change cannot be told from an addition",
            "Set the export's `key` to columns that identify a row.",
        )
    known = same = current
    for rows in earlier:
        known = _matching(known, rows, key, "semi")
        same = _matching(same, rows, current.columns, "semi")
    removed = _matching(pl.concat(earlier), current, key, "anti").unique(key, keep="last", maintain_order=True)
    return removed, _matching(known, same, key, "anti"), _matching(current, known, key, "anti")


def _matching(rows: pl.DataFrame, others: pl.DataFrame, columns: Sequence[str], how: Any) -> pl.DataFrame:
    return rows.join(others, on=list(columns), how=how, nulls_equal=True, maintain_order="left")
