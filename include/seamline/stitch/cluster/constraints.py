"""What is settled without weighing evidence: overrides, foreign keys, separation keys and Jr against Sr."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl

from seamline.config.sections import Stitch, split_reference
from seamline.errors import ConfigError
from seamline.kernels.compiled import Array
from seamline.kernels.pairs import pack, unpack
from seamline.stitch.cluster.graph import join_unless_separate
from seamline.stitch.layout import SUFFIX
from seamline.stitch.normalise.inputs import NOT_KNOWN, CleanedRecords, identities_of
from seamline.stitch.records import Records

NO_PAIRS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Overrides:
    """The pairs of rows that `same_person` and `different_people` name."""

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
        """Make the forced joins. Returns each row's label, and each label's separation keys and Jr or Sr."""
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


def identities_named(references: Sequence[str]) -> Array:
    tables, keys = pl.DataFrame(list(map(split_reference, references)), {"table": str, "key": str}, orient="row")
    return identities_of(tables, keys)


def rows_named(references: Sequence[str], cleaned: CleanedRecords) -> Array:
    """Each record's row, or NOT_KNOWN."""
    return cleaned.rows_of(identities_named(references))


def named_records(settings: Stitch) -> list[str]:
    return sorted({reference for group in settings.same_person + settings.different_people for reference in group})


def find_overrides(settings: Stitch, cleaned: CleanedRecords) -> tuple[Overrides, int]:
    """The overrides among the records that exist, and how many of those named do not."""
    named = named_records(settings)
    rows = dict(zip(named, rows_named(named, cleaned).tolist(), strict=True))

    def pairs(groups: Sequence[Sequence[str]]) -> Array:
        present = (sorted({rows[reference] for reference in group} - {NOT_KNOWN}) for group in groups)
        ends = np.array([pair for group in present for pair in combinations(group, 2)], np.int32).reshape(-1, 2)
        return pack(ends[:, 0], ends[:, 1])

    return Overrides(pairs(settings.same_person), pairs(settings.different_people)), list(rows.values()).count(
        NOT_KNOWN
    )
