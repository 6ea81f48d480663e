"""Casts a chunk, and sorts its rows into those that load, delete, are rejected, or must wait for their file's end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seamline.config.columns import NUMBER_KINDS
from seamline.config.feeds import Feed, MarkerValue
from seamline.errors import ConfigError
from seamline.lake.ledger import DELETED
from seamline.load.parse.casting import cast_cells
from seamline.load.parse.cells import UNSETTLED, Cast, Cells, Findings, history_schema, keep
from seamline.load.parse.chunks import Chunk, Origin
from seamline.load.parse.numbers import share_marks
from seamline.load.parse.rejects import rejects_of

Mask = NDArray[np.bool_]
UNDATED_DELETE = "is empty in delete markers, which therefore lose to any row that has a value"


@dataclass
class Sorted:
    rows: pa.RecordBatch
    deletes: pa.RecordBatch
    rejects: pl.DataFrame | None
    delete_origins: NDArray[np.int64]
    waiting: Chunk


class Sorter:
    """Safe to share between threads: all that it learns is findings, which only grow."""

    def __init__(self, feed: Feed, zone: str, origins: Sequence[Origin]) -> None:
        self.findings = {name: Findings() for name in feed.columns}
        self._feed = feed
        self._zone = zone
        self._origins = origins
        self._schema = history_schema(feed)
        self._needed = {name for name, column in feed.columns.items() if column.required or name in feed.key}
        self._markers = [source.delete for source in feed.sources]

    def set_apart(self, origin: int) -> None:
        for findings in self.findings.values():
            findings.apart.add(origin)

    def conclude(self) -> None:
        """Every row has been seen, so a value that is still unsettled will stay so."""
        share_marks([self.findings[name] for name, each in self._feed.columns.items() if each.kind in NUMBER_KINDS])
        for findings in self.findings.values():
            findings.complete = True

    def sort(self, chunk: Chunk) -> Sorted:
        provenance = self._provenance(chunk)
        places = pl.DataFrame({"origin": chunk.origins, "row": chunk.numbers, "day": provenance[1]})
        cells = {
            name: Cells(chunk.batch[name], places, column, self._zone, self.findings[name])
            for name, column in self._feed.columns.items()
        }
        casts = {name: self._cast(name, each) for name, each in cells.items()}
        is_delete = self._is_delete(chunk, casts)
        problems = {name: cast.problems for name, cast in casts.items() if cast.problems is not None}
        if is_delete.any():
            excused = problems.keys() - {*self._feed.key, *self._feed.updated}
            problems |= {name: keep(problems[name], pa.array(~is_delete)) for name in excused}
            for name in self._feed.updated:
                cells[name].note(UNDATED_DELETE, pl.Series(is_delete & _mask(cells[name].values.is_null())))
        is_rejected, is_waiting = _verdicts(problems, cells)
        is_good = ~is_rejected & ~is_waiting
        is_row, is_delete = is_good & ~is_delete, is_good & is_delete
        typed = pa.record_batch([*(cast.values for cast in casts.values()), *provenance], schema=self._schema)
        return Sorted(
            typed if is_row.all() else typed.filter(is_row),
            typed.filter(is_delete),
            rejects_of(self._feed, self._zone, chunk, casts, problems, is_rejected, self._origins),
            chunk.origins[is_delete],
            chunk.only(is_waiting),
        )

    def _provenance(self, chunk: Chunk) -> list[pa.Array]:
        first, last = (int(chunk.origins[0]), int(chunk.origins[-1])) if len(chunk.origins) else (0, 0)
        origins, places = self._origins[first : last + 1], chunk.origins - first
        return [
            pa.array(np.array([origin.arrival.id for origin in origins], np.int64)[places]),
            pa.array([origin.arrival.day for origin in origins], pa.date32()).take(places),
            pa.array([origin.arrival.path for origin in origins], pa.string()).take(places),
            pa.array(np.array([origin.offset for origin in origins], np.int64)[places] + chunk.numbers),
        ]

    def _cast(self, name: str, cells: Cells) -> Cast:
        cast = _refuse_open(cast_cells(cells), cells)
        if name not in self._needed:
            return cast
        is_text = pa.types.is_string(cast.values.type)
        is_empty = pc.utf8_is_space(cast.values).fill_null(True) if is_text else cast.values.is_null()
        if not is_empty.true_count:
            return cast
        empty = pc.if_else(is_empty, "is empty", None)
        return Cast(cast.values, empty if cast.problems is None else pc.coalesce(cast.problems, empty))

    def _is_delete(self, chunk: Chunk, casts: dict[str, Cast]) -> Mask:
        matches = [
            _mask(pc.is_in(_folded(casts[name].values), _folded(self._marker_values(name, values))))
            for name, values in self._markers[chunk.source].items()
        ]
        is_delete: Mask = reduce(np.logical_and, matches) if matches else np.zeros(chunk.batch.num_rows, np.bool_)
        return is_delete | _mask(chunk.batch[DELETED]) if DELETED in chunk.batch.schema.names else is_delete

    def _marker_values(self, name: str, values: Sequence[MarkerValue]) -> pa.Array:
        column, text = self._feed.columns[name], pa.array([str(value) for value in values], pa.string())
        cast = cast_cells(Cells.alone(text, column, self._zone, self._origins[0].arrival.day))
        if cast.values.null_count:
            raise ConfigError(
                f"`delete` gives `{name}` a value that is not a {column.kind}",
                "Correct the value, or the column's type.",
                stage="parse",
            )
        return cast.values


def _refuse_open(cast: Cast, cells: Cells) -> Cast:
    """In an origin that is set apart, a value that stays unsettled is a fault of its own row."""
    if cast.problems is None or not (cells.findings.complete and cells.findings.apart):
        return cast
    is_apart = cells.places["origin"].is_in(list(cells.findings.apart)).to_arrow()
    is_open = pc.and_(pc.equal(cast.problems, UNSETTLED), is_apart)
    return Cast(cast.values, pc.if_else(is_open, "is ambiguous without a `format` or `decimal_mark`", cast.problems))


def _verdicts(problems: dict[str, pa.Array], cells: dict[str, Cells]) -> tuple[Mask, Mask]:
    """Which rows are rejected, and which others have a value that is unsettled."""
    some = next(iter(cells.values()))
    nothing = np.zeros(len(some.values), np.bool_)
    unsettled = {name: _mask(pc.equal(each, UNSETTLED)) for name, each in problems.items()}
    is_rejected = reduce(np.logical_or, (_mask(pc.not_equal(each, UNSETTLED)) for each in problems.values()), nothing)
    is_waiting = reduce(np.logical_or, unsettled.values(), nothing)
    if not some.findings.complete:
        # Whether a row is a delete marker can hang on a value that waits, so its other problems wait too.
        return is_rejected & ~is_waiting, is_waiting
    for name, mask in unsettled.items():
        cells[name].note(UNSETTLED, pl.Series(mask & ~is_rejected))
    return is_rejected, is_waiting & ~is_rejected


def _mask(flags: pa.Array) -> Mask:
    mask: Mask = flags.fill_null(False).to_numpy(zero_copy_only=False)
    return mask


def _folded(values: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(values)) if pa.types.is_string(values.type) else values
