"""What is published of each person that takes their records' values to work out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array
from seamline.kernels.hashing import NO_VALUE
from seamline.stitch.layout import BIRTHDATE, GIVEN, SURNAME
from seamline.stitch.pairs import pack, run_bounds, unpack
from seamline.stitch.records import Records
from seamline.stitch.related import homes, key_owners

MOST_DISTINCT = {GIVEN: 3, SURNAME: 3, BIRTHDATE: 2}
"""A person with more values than this in a slot may be several people."""


@dataclass(frozen=True)
class Traits:
    homes: Array
    """By label, the seed of the person's household."""
    mixed: Array
    """By label, a bit for each of MOST_DISTINCT that the person exceeds."""
    key_owners: pl.DataFrame

    @classmethod
    def of(cls, records: Records, labels: Array, updated: Array) -> Self:
        return cls(homes(records, labels, updated), _mixed(records, labels), key_owners(records, labels))


def _mixed(records: Records, labels: Array) -> Array:
    mixed, sizes = np.zeros(len(labels), np.uint8), np.bincount(labels).take(labels)
    for bit, (slot, most) in enumerate(MOST_DISTINCT.items()):
        rows = np.flatnonzero(sizes > most)
        values = records.cells.values[rows, slot]
        held = pack(labels[rows], values.astype(np.uint32)).compress(values != NO_VALUE)
        mixed[_with_more_than(most, held)] |= 1 << bit
    return mixed


def _with_more_than(most: int, pairs: Array) -> Array:
    """The groups that have more than `most` distinct members, given each group packed with a member."""
    pairs.sort()
    groups, _ = unpack(pairs.take(run_bounds(pairs)[:-1]))
    return np.unique(groups[most:].compress(groups[most:] == groups[:-most]))
