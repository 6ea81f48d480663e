"""Chooses the pairs worth comparing: those that share a key. Caps on the size of a block take the place of tuning."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from seamline.kernels.compiled import Array, kernel, release_memory
from seamline.stitch.layout import Layout, Slot
from seamline.stitch.pairs import distinct, run_bounds

_SMALLEST_CAP = 25
_LARGEST_CAP = 200
_CHAIN = 2
"""In a block over the cap of a strong rule, each record still meets this many of the next."""
_SMALLEST_BUDGET = 200_000
_SMALL_PROJECT = 300_000


class Part(NamedTuple):
    slot: Slot
    length: int = 0
    """Take this many characters from the start, or from the end if negative, instead of all."""

    def __str__(self) -> str:
        return f"{self.slot}({self.length})" if self.length else str(self.slot)


@dataclass(frozen=True)
class Rule:
    parts: tuple[Part, ...]
    strong: bool = True
    """Whether a large block is likely to be one busy customer, rather than a common value."""
    budget: float = 0.3
    """Pairs for each record. Any rule may also spend what is cheap outright; one with no more is for small projects."""

    def __str__(self) -> str:
        return " + ".join(map(str, self.parts))

    def affordable_cap(self, census: Array, records: int) -> int:
        """The largest size of block up to which all pairs fit the budget."""
        size = np.arange(_LARGEST_CAP + 1)
        budget = max(records * self.budget, _SMALLEST_BUDGET)
        cap = int(np.searchsorted(np.cumsum(census[size] * size * (size - 1) // 2), budget, "right")) - 1
        return max(cap, _SMALLEST_CAP) if self.strong else cap


class Blocks:
    """The records that share each key of one rule."""

    def __init__(self, rule: Rule, entries: Array) -> None:
        self.rule = rule
        entries.sort()
        rows, bounds = np.empty(len(entries), np.int32), np.zeros(len(entries) // 2 + 1, np.int64)
        self._bounds = bounds[: _shared_keys(entries, rows, bounds) + 1]
        self._rows = rows
        self.census = np.bincount(np.diff(self._bounds).clip(max=_LARGEST_CAP + 1), minlength=_LARGEST_CAP + 2)
        """How many blocks have each size. The last counts all that are larger than any cap."""

    def pairs(self, cap: int) -> Array:
        return pairs_within(self._rows, self._bounds, cap, _CHAIN * self.rule.strong)


def over_cap(census: Array, cap: int) -> int:
    return int(census[max(cap, 1) + 1 :].sum())


def abridge(rule: Rule, entries: Array) -> tuple[Array, Array, Array]:
    """Shorten the blocks that are over any cap among one range of rows, before they meet those of other ranges.

    Returns the entries that are left, and the pairs to add to and to take from what their blocks will propose.
    """
    entries = distinct(entries)
    bounds = run_bounds(entries >> 32)
    sizes, is_kept = np.diff(bounds), np.ones(len(entries), np.bool_)
    is_long = sizes > _LARGEST_CAP + 1 + _CHAIN
    for start, end in zip(bounds[:-1][is_long], bounds[1:][is_long], strict=True):
        is_kept[start + _LARGEST_CAP + 1 : end - _CHAIN] = False
    is_affected = np.repeat(is_long, sizes)
    whole, shortened = (Blocks(rule, entries[chosen]).pairs(0) for chosen in (is_affected, is_affected & is_kept))
    return entries[is_kept], whole, shortened


def pairs_within(rows: Array, bounds: Array, cap: int, chain: int = 0) -> Array:
    """Every pair of rows inside each run of at most `cap`, and a chain through each longer run."""
    pairs = np.empty(0, np.int64)
    pairs = np.empty(_pair_up(rows, bounds, cap, chain, pairs), np.int64)
    _pair_up(rows, bounds, cap, chain, pairs)
    return pairs


def drain(arrays: list[Array]) -> Array:
    """The arrays as one, in any order. The list is emptied on the way, so that they are never held twice."""
    whole, end = np.empty(sum(map(len, arrays)), np.int64), 0
    while arrays:
        start, end = end, end + len(arrays[-1])
        whole[start:end] = arrays.pop()
        release_memory()
    return whole


def candidates(pairs: Array) -> tuple[Array, Array]:
    """The distinct pairs in order, and how many blocks proposed each. The array is reused for the result."""
    pairs.sort()
    support = np.zeros(len(pairs), np.int16)
    count = _drop_repeats(pairs, support)
    pairs.resize(count, refcheck=False)
    return pairs, support[:count]


def rules_for(layout: Layout, records: int) -> list[Rule]:
    """The rules for a model that is fitted to this many records."""
    present = layout.groups()
    usable = (rule for rule in _rules(layout) if all(part.slot in present for part in rule.parts))
    return [rule for rule in usable if rule.budget or records <= _SMALL_PROJECT]


def rules_on(layout: Layout, *kinds: str) -> list[Rule]:
    """For each group of slots of these kinds, a rule under which the holders of one value share a key."""
    # A number's last digits are the same however it is dialled.
    return [Rule((Part(slot, -8 if slot.kind == "phone" else 0),)) for slot in layout.groups(*kinds)]


def keyed_rules(layout: Layout, records: int) -> list[Rule]:
    """Those that propose pairs, and those that only serve to find the holders of a value."""
    return rules_for(layout, records) + rules_on(layout, "birthdate", "fk")


def _rules(layout: Layout) -> Iterator[Rule]:
    given, surname, birthdate, postal, city = (
        Part(Slot(kind)) for kind in ("given-name", "surname", "birthdate", "postal", "city")
    )
    attributes = [Part(slot) for slot in layout.groups("attribute")]
    yield from rules_on(layout, "email", "phone", "home", "bk")
    for parts in combinations((given, surname, birthdate, postal), 2):
        yield Rule(parts)
    for part in attributes:
        yield Rule((part,), strong=False, budget=3)
        yield Rule((part, surname))
    yield Rule((surname,), strong=False)
    yield Rule((Part(given.slot, 1), surname), strong=False, budget=0)
    yield Rule((Part(given.slot, 2), Part(surname.slot, 2), Part(birthdate.slot, 4)), strong=False)
    for part in (given, birthdate, postal, city, Part(Slot("address"))):
        yield Rule((part,), strong=False, budget=0)
    for part in (given, surname, birthdate):
        yield Rule((part, city), strong=False)


@kernel
def _shared_keys(entries: Array, rows: Array, bounds: Array) -> int:
    """List the distinct rows of each key that has several, note where each such run ends, and count the runs."""
    runs = end = 0
    for entry in range(len(entries)):
        following = entries[entry + 1] if entry + 1 < len(entries) else ~entries[entry]
        rows[end] = entries[entry] & 0xFFFFFFFF
        end += following != entries[entry]
        if following >> 32 != entries[entry] >> 32:
            if end - bounds[runs] > 1:
                runs += 1
                bounds[runs] = end
            end = bounds[runs]
    return runs


@kernel
def _pair_up(rows: Array, bounds: Array, cap: int, chain: int, pairs: Array) -> int:
    """Count the pairs, and write them if there is room."""
    count = 0
    for run in range(len(bounds) - 1):
        start, end = bounds[run], bounds[run + 1]
        reach = cap if end - start <= cap else chain
        for first in range(start, end - 1):
            for second in range(first + 1, min(first + 1 + reach, end)):
                if len(pairs):
                    pairs[count] = np.int64(rows[first]) << 32 | rows[second]
                count += 1
    return count


@kernel
def _drop_repeats(ordered: Array, counts: Array) -> int:
    """Move the distinct values to the front, count each, and return how many there are."""
    last = 0
    for value in ordered:
        last += value != ordered[last]
        ordered[last] = value
        counts[last] += 1
    return min(last + 1, len(ordered))
