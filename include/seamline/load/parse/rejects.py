"""The records of rejected rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from seamline.load.parse.cells import UNSETTLED
from seamline.load.parse.chunks import Chunk, Origin
from seamline.load.parse.text import as_text

_FOUND = pl.Schema({"origin": pl.Int64, "row": pl.Int64, "column": pl.String, "reason": pl.String, "text": pl.String})
_PLACE = pl.Schema({"origin": pl.Int64, "_delivery": pl.Int64, "day": pl.Date, "file": pl.String})


def rejects_of(
    chunk: Chunk, problems: Mapping[str, pa.Array], is_rejected: NDArray[np.bool_], origins: Sequence[Origin]
) -> pl.DataFrame | None:
    """The chunk's malformed rows and those that did not cast, as REJECTS with each one's `origin` too."""
    if not chunk.bad and not is_rejected.any():
        return None
    malformed = [(origin, bad.number, None, bad.reason, bad.text) for origin, bad in chunk.bad]
    found = pl.DataFrame(malformed, _FOUND, orient="row")
    if is_rejected.any():
        blamed = {name: each.filter(is_rejected) for name, each in problems.items()}
        found = pl.concat([found, _miscast(chunk.only(is_rejected), blamed)])
    involved = {place: origins[place] for place in found["origin"].unique()}
    places = [(place, each.arrival.id, each.arrival.day, each.name) for place, each in involved.items()]
    return found.join(pl.DataFrame(places, _PLACE, orient="row"), on="origin").sort("origin", "row")


def _miscast(rows: Chunk, problems: Mapping[str, pa.Array]) -> pl.DataFrame:
    """Each is blamed on its first bad column. Its text is its declared columns as JSON, before any cast."""
    is_real = {name: pl.when(pl.col(name) != UNSETTLED) for name in problems}
    raw = pl.DataFrame({name: as_text(rows.batch[name]).values for name in rows.batch.schema.names})
    return pl.DataFrame(problems).select(
        origin=rows.origins,
        row=rows.numbers,
        column=pl.coalesce(when.then(pl.lit(name)) for name, when in is_real.items()),
        reason=pl.coalesce(when.then(pl.col(name)) for name, when in is_real.items()),
        text=raw.to_struct().struct.json_encode(),
    )
