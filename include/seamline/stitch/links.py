"""The candidate pairs that are likely enough to be looked at again when clustering."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.kernels.compiled import Array, in_parallel, slices
from seamline.stitch.compare import Comparer
from seamline.stitch.levels import RARITIES, STEPS_PER_BIT, Field
from seamline.stitch.pairs import is_among, renumbered, unpack
from seamline.stitch.score import Weights

_WEAKEST_LINK = -4
"""In bits. Below even odds, since other records can add to a pair's evidence."""
_BATCH_PAIRS = 50_000


class Links(NamedTuple):
    pairs: Array
    """In order."""
    strength: Array
    """The odds that the pair is one person, in quarters of a bit."""
    support: Array
    """How many blocks proposed the pair."""

    @classmethod
    def among(cls, pairs: Array, support: Array, compare: Comparer, weights: Weights) -> Links:
        def score(batch: slice) -> Links:
            left, right = unpack(pairs[batch])
            evidence = compare(left, right, screen=True)
            odds = weights.odds(evidence)
            kept = np.flatnonzero(odds > _WEAKEST_LINK)
            # However rare a name is, it does not join two records that hold nothing else.
            bare = kept
            for field in range(Field.BIRTHDATE, Field.STREET):  # This is quicker than looking at the records.
                bare = bare[evidence[bare, field] < RARITIES]
            bare = bare[compare.records.hold_only_a_name(left[bare])]
            odds[bare[compare.records.hold_only_a_name(right[bare])]] = _WEAKEST_LINK
            kept = kept[odds[kept] > _WEAKEST_LINK]
            return cls(pairs[batch][kept], (odds[kept] * STEPS_PER_BIT).astype(np.int16), support[batch][kept])

        return cls.concatenate(in_parallel(score, slices(len(pairs), _BATCH_PAIRS)))

    @classmethod
    def of(cls, table: pa.Table | pl.DataFrame) -> Links:
        return cls(*(table[name].to_numpy() for name in cls._fields))

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame(self._asdict())

    @classmethod
    def concatenate(cls, parts: list[Links]) -> Links:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: Array) -> Links:
        return Links(*(column[chosen] for column in self))

    def between(self, rows: Array) -> Links:
        """The links with both ends among `rows`, which are in order, as positions among them."""
        left, right = unpack(self.pairs)
        inside = self.take(is_among(left, rows) & is_among(right, rows))
        return inside._replace(pairs=renumbered(inside.pairs, rows))

    def in_order(self) -> Links:
        return self.take(np.argsort(self.pairs, kind="stable"))

    def merged_with(self, others: Links) -> Links:
        places = np.searchsorted(self.pairs, others.pairs)
        return Links(*(np.insert(own, places, more) for own, more in zip(self, others, strict=True)))

    def strongest_first(self) -> Array:
        return np.asarray(self.pairs[np.argsort(-self.strength, kind="stable")])
