"""Sorts rows into the paths that their values name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, date, datetime, time
from typing import Any
from urllib.parse import quote

import polars as pl

from seamline.config.export_paths import COLUMN, PathLayout
from seamline.config.templates import NULL, Value, render
from seamline.destinations.sending import fingerprint
from seamline.engine import hand_over
from seamline.engine.rows import gathered
from seamline.errors import ConfigError, DataError
from seamline.lake.spill import Spill

_MOST_PARTITIONS = 10_000
_LONGEST_VALUE = 120
# A frame may have only a few rows of each partition, and small frames are slow to write.
_BATCH_BYTES = 8 << 20


def partitions(
    frames: Iterable[pl.DataFrame], layout: PathLayout, values: Mapping[str, Value]
) -> Iterator[tuple[str, dict[str, Value], Iterable[pl.DataFrame]]]:
    """Each partition's path with `*` for a number, the variables that give it, and its rows."""
    if not layout.partition_columns:
        yield "", dict(values), frames
        return
    named: dict[str, dict[str, Value]] = {}
    with closing(Spill[str]()) as spill:
        placed = ((frame, paths_of(frame, layout, values, named)) for frame in frames)
        hand_over(placed, lambda each: spill.sort_into([each[0]], pl.lit(each[1])))
        taken = set()
        for group in sorted(named):
            rows = gathered(spill.frames(group), _BATCH_BYTES)
            # On Windows and macOS servers, paths that differ only in case are one file.
            yield group, _with_suffixes(named[group]) if group.lower() in taken else named[group], rows
            taken.add(group.lower())


def paths_of(frame: pl.DataFrame, layout: PathLayout, values: Mapping[str, Value], named: dict[str, Any]) -> pl.Series:
    """Each row's partition. `named` gains the variables of those that are new."""
    columns = layout.partition_columns
    distinct = frame.select(columns).unique(maintain_order=True)
    paths = [_place(row, columns, layout, values, named) for row in distinct.iter_rows()]
    placed = distinct.with_columns(_path=pl.Series(paths, dtype=pl.String))
    return frame.select(columns).join(placed, on=columns, nulls_equal=True, maintain_order="left")["_path"]


def require_few(count: int, columns: list[str]) -> None:
    if count > _MOST_PARTITIONS:
        raise DataError(
            f"the values of {', '.join(columns)} would make more than {_MOST_PARTITIONS:,} files",
            "Partition by a column with fewer values.",
        )


def _with_suffixes(variables: dict[str, Value]) -> dict[str, Value]:
    return {
        name: f"{value}~{fingerprint(value)[:8]}" if _is_cased(name, value) else value
        for name, value in variables.items()
    }


def _is_cased(name: str, value: Value) -> bool:
    return name.startswith(COLUMN) and isinstance(value, str) and value is not NULL


def _place(
    row: Sequence[Any], columns: list[str], layout: PathLayout, values: Mapping[str, Value], named: dict[str, Any]
) -> str:
    """A row's path. Values that give the same path share its files."""
    variables = {**values, **{COLUMN + column: _variable(value) for column, value in zip(columns, row, strict=True)}}
    try:
        path = render(layout.template, {**variables, "file_number": "*"})
    except ValueError as error:
        raise ConfigError(f"the path cannot be filled in: {error}") from None
    named.setdefault(path, variables)
    require_few(len(named), columns)
    return path


def _variable(value: Any) -> Value:
    if value is None:
        return NULL
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time(), UTC)
    return _escape(str(value).lower() if isinstance(value, bool) else str(value))


def _escape(text: str) -> str:
    """The text percent-encoded, so that it cannot add a folder, climb out of one, hide, or pose as a manifest."""
    escaped = quote(text, safe="") or "__empty__"
    if text.startswith((".", "_")):
        escaped = f"%{ord(text[0]):X}{escaped[1:]}"
    if len(escaped) > _LONGEST_VALUE:
        return f"{escaped[: _LONGEST_VALUE - 33]}~{fingerprint(text)}"
    return escaped
