"""Works out which rows were added, changed and removed since the last delivery."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import polars as pl

from seamline.destinations.base import CHANGE_TYPE
from seamline.destinations.sending import Outgoing
from seamline.engine import Frames, Rows
from seamline.errors import DataError
from seamline.export.history.baselines import Baselines
from seamline.export.select import Selection

# Removals come first: where the whole row is the key, a change is a removal and then an addition.
_CHANGE_TYPES = ("removed", "changed", "added")
_BUCKET_ROWS = 250_000
_LINE = "_line"


def changes(baselines: Baselines, name: str, selection: Selection, *, with_removals: bool) -> Outgoing:
    """The selection's differences from the baseline of this name."""
    key, counts = selection.key, selection.counts
    now, earlier = baselines.add(name, selection), baselines.earlier(name)
    rehashed = any(each and not each.is_shaped_like(selection) for each in earlier)
    inputs = [(baselines.as_sent(each, selection), pl.struct(key or selection.columns)) for each in (now, *earlier)]
    found = selection.engine.group(inputs, partial(_differences, key, rehashed), at_once=_BUCKET_ROWS).keep()
    kinds = {kind: pl.col(CHANGE_TYPE) == kind for kind in _CHANGE_TYPES}
    counts.update(found.totals(**kinds))
    if not with_removals:
        del kinds["removed"]
        counts["not_removed"] = counts.pop("removed")
    rows = Rows.chain([found.filter(is_kind) for is_kind in kinds.values()])
    is_first = earlier[0] is None
    return Outgoing(selection.table.name, selection.target, rows, counts, key, is_changes=True, is_whole=is_first)


def _differences(key: Sequence[str], rehashed: bool, current: pl.DataFrame, *earlier: pl.DataFrame) -> Frames:
    for kind, rows in zip(_CHANGE_TYPES, _compare(current, list(earlier), key, rehashed=rehashed), strict=True):
        yield rows.with_columns(pl.lit(kind).alias(CHANGE_TYPE))


def _compare(
    current: pl.DataFrame, earlier: list[pl.DataFrame], key: Sequence[str], *, rehashed: bool
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The removed, the changed and the added rows. If they are `rehashed`, every row that stays has changed."""
    if not key:
        key, current = current.columns, current.unique(maintain_order=True)
    elif current.select(key).is_duplicated().any():
        raise DataError(
            f"several rows have the same {', '.join(key)}, so a change cannot be told from an addition",
            "Set the export's `key` to columns that identify a row.",
        )
    known = differing = current if rehashed else _unlike_any(current, earlier)
    for rows in earlier:
        known = _matching(known, rows, key, "semi")
    removed = _matching(pl.concat(earlier), current, key, "anti").unique(key, keep="last", maintain_order=True)
    return removed, known, _matching(differing, known, key, "anti")


def _unlike_any(current: pl.DataFrame, earlier: list[pl.DataFrame]) -> pl.DataFrame:
    """The rows that are missing from at least one of the earlier states. On most days they are few."""
    numbered = current.with_row_index(_LINE)
    lines = pl.concat(_matching(numbered, rows, current.columns, "anti")[_LINE] for rows in earlier)
    return current[lines.unique().sort()]


def _matching(
    rows: pl.DataFrame, others: pl.DataFrame, on: Sequence[str], how: Literal["semi", "anti"]
) -> pl.DataFrame:
    return rows.join(others, on=list(on), how=how, nulls_equal=True, maintain_order="left")
