"""What is settled without weighing evidence: overrides, foreign keys, separation keys and Jr against Sr."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from seamline.errors import ConfigError
from seamline.kernels.compiled import Array
from seamline.stitch.graph import join_unless_separate
from seamline.stitch.layout import SUFFIX
from seamline.stitch.pairs import pack, unpack
from seamline.stitch.records import Records

NO_PAIRS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Overrides:
    """Pairs of rows."""

    same: Array = field(default_factory=NO_PAIRS.copy)
    apart: Array = field(default_factory=NO_PAIRS.copy)


@dataclass(frozen=True)
class Constraints:
    records: Records
    overrides: Overrides
    separation_outranks: bool

    @cached_property
    def foreign_key_pairs(self) -> Array:
        """A chain through the holders of each value, in which those with equal separation keys are neighbours."""
        chains = [NO_PAIRS]
        for slots in self.records.layout.groups("fk").values():
            values = self.records.values(slots)
            cells = np.flatnonzero(values)
            values, rows = values[cells], cells % max(len(self.records), 1)
            separation = (self.records.cells.values[rows, slot] for slot in self.records.layout.of_kind("sk"))
            order = np.lexsort((rows, *separation, values))
            values, rows = values[order], rows[order]
            chains.append(pack(rows[:-1], rows[1:])[values[:-1] == values[1:]])
        return np.concatenate(chains)

    def with_forced(self, pairs: Array) -> Array:
        return np.concatenate([pairs, self.foreign_key_pairs, self.overrides.same])

    def settle(self) -> tuple[Array, Array]:
        """Each row's label once the forced joins are made, and each label's separators: equal, or else absent."""
        keys = self.records.layout.of_kind("sk")
        labels = np.arange(len(self.records), dtype=np.int32)
        separators = np.ascontiguousarray(self.records.cells.values[:, [*keys, SUFFIX]])
        join_unless_separate(labels, self.overrides.same, separators, 0, NO_PAIRS)
        one, other = unpack(self.overrides.apart)
        if (labels[one] == labels[other]).any():
            raise ConfigError(
                "`stitch.same_person` joins records that `stitch.different_people` keeps apart",
                "Remove one of the two.",
            )
        binding = len(keys) if self.separation_outranks else 0
        join_unless_separate(labels, self.foreign_key_pairs, separators, binding, self.overrides.apart)
        return labels, separators
