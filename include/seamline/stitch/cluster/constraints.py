"""What is settled without weighing evidence: overrides, foreign keys, separation keys and Jr against Sr.

Rows are joined along edges, and a set of rows is labelled by its first row.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from seamline.config.sections import Stitch, split_reference
from seamline.errors import ConfigError
from seamline.kernels.compiled import Array, helper, kernel
from seamline.kernels.pairs import pack, unpack
from seamline.stitch.fields import SUFFIX
from seamline.stitch.normalise.inputs import NOT_KNOWN, CleanedRecords, identities_of
from seamline.stitch.records import Records

NO_PAIRS = np.empty(0, np.int64)


def components(rows: int, edges: Array) -> Array:
    return capped_components(np.ones(rows, np.int32), *unpack(edges), rows)


def capped_components(sizes: Array, left: Array, right: Array, cap: int) -> Array:
    """Follow the edges in order, skipping any that would make a component larger than the cap."""
    labels = np.arange(len(sizes), dtype=np.int32)
    _connect(labels, sizes.astype(np.int32), left, right, cap)
    return labels


def _join_unless_separate(labels: Array, edges: Array, separators: Array, binding: int, apart: Array) -> None:
    """Follow the edges in order, skipping any that would join an `apart` pair or differing binding separators.

    The first `binding` columns of `separators` bind. A set's separators are kept in its first row.
    """
    left, right = unpack(apart)
    is_watched = np.zeros(len(labels), np.bool_)
    is_watched[labels[left]] = is_watched[labels[right]] = True
    _join(labels, *unpack(edges), separators, binding, is_watched, left, right)


@helper
def _root(labels: Array, row: int) -> int:
    while labels[row] != row:
        labels[row] = labels[labels[row]]
        row = labels[row]
    return row


@helper
def _flatten(labels: Array) -> None:
    for row in range(len(labels)):
        labels[row] = labels[labels[row]]


@kernel
def _connect(labels: Array, sizes: Array, left: Array, right: Array, cap: int) -> None:
    for edge in range(len(left)):
        a, b = _root(labels, left[edge]), _root(labels, right[edge])
        if a != b and sizes[a] + sizes[b] <= cap:
            labels[max(a, b)] = min(a, b)
            sizes[min(a, b)] = sizes[a] + sizes[b]
    _flatten(labels)


@kernel
def _join(
    labels: Array, left: Array, right: Array, separators: Array, binding: int, watched: Array, one: Array, other: Array
) -> None:
    for edge in range(len(left)):
        a, b = _root(labels, left[edge]), _root(labels, right[edge])
        a, b = min(a, b), max(a, b)
        refused = a == b
        for column in range(binding):
            kept, joined = separators[a, column], separators[b, column]
            refused |= kept != joined and min(kept, joined) > 0
        for pair in range(len(one) if watched[a] and watched[b] else 0):
            x, y = _root(labels, one[pair]), _root(labels, other[pair])
            refused |= min(x, y) == a and max(x, y) == b
        if refused:
            continue
        labels[b] = a
        watched[a] |= watched[b]
        for column in range(separators.shape[1]):
            kept, joined = separators[a, column], separators[b, column]
            # A set with two values gets one that no other has, so that it conflicts with them all.
            separators[a, column] = np.uint64(a + 1) if kept and joined and kept != joined else max(kept, joined)
    _flatten(labels)


class Overrides(NamedTuple):
    """The pairs of rows that `same_person` and `different_people` name, and the rows that `alone` does."""

    same: Array = NO_PAIRS
    apart: Array = NO_PAIRS
    alone: Array = NO_PAIRS


@dataclass(frozen=True)
class Constraints:
    records: Records
    overrides: Overrides
    separation_outranks: bool

    @cached_property
    def foreign_key_pairs(self) -> Array:
        return self._chains(without=NO_PAIRS)

    def _chains(self, without: Array) -> Array:
        """A chain through the holders of each foreign key, in which those with equal separation keys are neighbours."""
        chains = [NO_PAIRS]
        for slots in self.records.layout.groups("fk").values():
            values = self.records.values(slots)
            cells = np.flatnonzero(values)
            if len(without):
                cells = cells[~np.isin(cells % len(self.records), without)]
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
        _join_unless_separate(labels, self.overrides.same, separators, 0, NO_PAIRS)
        binding = len(keys) if self.separation_outranks else 0
        keyed = self._chains(self.overrides.alone) if len(self.overrides.alone) else self.foreign_key_pairs
        _join_unless_separate(labels, keyed, separators, binding, self.overrides.apart)
        return labels, separators


def identities_named(references: Sequence[str]) -> Array:
    tables, keys = pl.DataFrame(list(map(split_reference, references)), {"table": str, "key": str}, orient="row")
    return identities_of(tables, keys)


def rows_named(references: Sequence[str], cleaned: CleanedRecords) -> Array:
    """Each record's row, or NOT_KNOWN."""
    return cleaned.rows_of(identities_named(references))


def override_groups(settings: Stitch) -> dict[str, Sequence[Sequence[str]]]:
    """By setting, the records that each of its entries names."""
    alone = [[reference] for reference in settings.alone]
    return {"same_person": settings.same_person, "different_people": settings.different_people, "alone": alone}


def named_records(settings: Stitch) -> list[str]:
    return sorted(
        {reference for groups in override_groups(settings).values() for group in groups for reference in group}
    )


def find_overrides(settings: Stitch, cleaned: CleanedRecords) -> Overrides:
    """The overrides among the records that exist."""
    named = named_records(settings)
    rows = dict(zip(named, rows_named(named, cleaned).tolist(), strict=True))

    def pairs(groups: Sequence[Sequence[str]]) -> Array:
        present = (sorted({rows[reference] for reference in group} - {NOT_KNOWN}) for group in groups)
        ends = np.array([pair for group in present for pair in combinations(group, 2)], np.int32).reshape(-1, 2)
        return pack(ends[:, 0], ends[:, 1])

    alone = np.array(sorted({rows[reference] for reference in settings.alone} - {NOT_KNOWN}), np.int64)
    return Overrides(pairs(settings.same_person), pairs(settings.different_people), alone)


def refuse_conflicts(settings: Stitch, cleaned: CleanedRecords) -> None:
    """Name the overrides that join records which another keeps apart, if there are any among those that exist."""
    if not (settings.same_person and settings.different_people):
        return
    named = named_records(settings)
    places = {reference: place for place, reference in enumerate(named)}
    exists = rows_named(named, cleaned) != NOT_KNOWN
    same, apart = (
        [sorted({places[each] for each in group if exists[places[each]]}) for group in groups]
        for groups in (settings.same_person, settings.different_people)
    )
    ends = np.array([pair for group in same for pair in pairwise(group)], np.int32).reshape(-1, 2)
    labels = components(len(named), pack(ends[:, 0], ends[:, 1])).tolist()
    for number, group in enumerate(apart, 1):
        for person, count in Counter(labels[place] for place in group).items():
            if count > 1:
                joining = [str(at) for at, own in enumerate(same, 1) if len(own) > 1 and labels[own[0]] == person]
                entries = f"{'entries' if len(joining) > 1 else 'entry'} {', '.join(joining)}"
                cause = f"entry {number} of `stitch.different_people` keeps apart records that are joined by {entries}"
                raise ConfigError(f"{cause} of `stitch.same_person`", "Remove one of these entries.")


def count_overridden(settings: Stitch, cleaned: CleanedRecords) -> int:
    """How many of the `named_records` exist."""
    return int(np.count_nonzero(rows_named(named_records(settings), cleaned) != NOT_KNOWN))
