"""Everything that Stitch learns from the data as a whole. Frozen, it makes each cluster depend on its own records."""

import io
import json
from dataclasses import asdict, dataclass, fields
from typing import Self

import numpy as np
import polars as pl

from seamline.stitch.frequencies import Frequencies
from seamline.stitch.score import Weights


@dataclass(frozen=True)
class Model:
    frequencies: Frequencies
    caps: dict[str, int]
    """The largest block that each blocking rule compares in full."""
    weights: Weights
    records: int
    """How many it was fitted to."""

    def to_bytes(self) -> bytes:
        """All but the counts of values, which grow with the data."""
        header = {"records": self.records, "caps": self.caps, "totals": self.frequencies.totals}
        buffer = io.BytesIO()
        np.savez(buffer, header=json.dumps(header), **asdict(self.weights))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, counts: pl.DataFrame | None = None) -> Self:
        arrays = np.load(io.BytesIO(content))
        header = json.loads(arrays["header"].item())
        weights = Weights(*(arrays[field.name] for field in fields(Weights)))
        return cls(Frequencies.of(header["totals"], counts), header["caps"], weights, header["records"])
