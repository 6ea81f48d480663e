"""Everything that Stitch learns from the data as a whole. Frozen, it makes each cluster depend on its own records."""

import io
import json
from dataclasses import asdict, dataclass, fields
from typing import Self

import numpy as np

from seamline.stitch.frequencies import Counts, Frequencies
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
        counts = self.frequencies.by_slot
        header = {
            "records": self.records,
            "caps": self.caps,
            "totals": {slot: each.total for slot, each in counts.items()},
        }
        arrays = asdict(self.weights)
        for position, each in enumerate(counts.values()):
            arrays |= {f"values{position}": each.values, f"counts{position}": each.counts}
        buffer = io.BytesIO()
        np.savez(buffer, header=json.dumps(header), **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = np.load(io.BytesIO(content))
        header = json.loads(arrays["header"].item())
        counts = {
            slot: Counts(arrays[f"values{position}"], arrays[f"counts{position}"], total)
            for position, (slot, total) in enumerate(header["totals"].items())
        }
        weights = Weights(*(arrays[field.name] for field in fields(Weights)))
        return cls(Frequencies(counts), header["caps"], weights, header["records"])
