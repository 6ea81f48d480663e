"""Chooses the pairs worth comparing: those that share a blocking key.

Each rule's budget of pairs caps the size of its blocks, so nothing needs tuning.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from seamline.kernels.compiled import Array, in_parallel, kernel, read_only, release_memory, slices
from seamline.kernels.hashing import NO_VALUE, combine, hash_bytes
from seamline.kernels.pairs import distinct, run_bounds
from seamline.stitch.fields import ALL_SPECS, VALUES, Blocking
from seamline.stitch.normalise.cleaners import SPELLING, Slot
from seamline.stitch.records import Cells, RecordLayout, Records, text_of

_SMALLEST_CAP = 25
_LARGEST_CAP = 200
_CHAIN = 2
"""In a block over the cap of a strong rule, each record still meets this many of the next."""
_SMALLEST_BUDGET = 200_000
_SMALL_PROJECT = 300_000
_KEYING_ROWS = 8192
"""Few enough rows to stay in the processor's cache while one rule after another is applied."""
_BUCKETS = 1 << 22
_EVERY_BUCKET = np.packbits([True] * 8)

KeepKeys = Callable[[list[str], Iterable[Array]], object]
"""Stores a run's keys as soon as they are known, since they are too large to hold until the run ends."""


class KeyPart(NamedTuple):
    slot: Slot
    length: int = 0
    """Take this many characters from the start, or from the end if negative, instead of all."""

    def __str__(self) -> str:
        return f"{self.slot}({self.length})" if self.length else str(self.slot)


@dataclass(frozen=True)
class BlockingRule:
    """A row of the fields' `Blocking`, with the slots of one layout."""

    parts: tuple[KeyPart, ...]
    strong: bool
    budget: float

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

    def __init__(self, rule: BlockingRule, entries: Array) -> None:
        self.rule = rule
        entries.sort()
        rows, bounds = np.empty(len(entries), np.int32), np.zeros(len(entries) // 2 + 1, np.int64)
        self._bounds = bounds[: _shared_keys(entries, rows, bounds) + 1]
        self._rows = rows
        self.census = np.bincount(np.diff(self._bounds).clip(max=_LARGEST_CAP + 1), minlength=_LARGEST_CAP + 2)
        """How many blocks have each size. The last counts all that are larger than any cap."""

    def pairs(self, cap: int) -> Array:
        return pairs_within(self._rows, self._bounds, cap, _CHAIN if self.rule.strong else 0)


def over_cap(census: Array, cap: int) -> int:
    return int(census[max(cap, 1) + 1 :].sum())


def abridge(rule: BlockingRule, entries: Array) -> tuple[Array, Array, Array]:
    """Shorten one shard's blocks that are over any cap, before they meet those of other shards.

    Returns the entries that are left, and the pairs to add to and to take from those that their blocks will propose.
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


def rules_for(layout: RecordLayout, records: int) -> list[BlockingRule]:
    """The rules that propose pairs, under a model that is fitted to this many records."""
    rules = (rule for spec in ALL_SPECS for blocking in spec.blocking for rule in _fitted(blocking, layout))
    return [rule for rule in rules if rule.budget or records <= _SMALL_PROJECT]


def rules_on(layout: RecordLayout, *kinds: str) -> list[BlockingRule]:
    """For each group of slots of these kinds, a rule under which the holders of one value share a key."""
    return [rule for kind in kinds for rule in _fitted(Blocking(kind), layout)]


def keyed_rules(layout: RecordLayout, records: int) -> list[BlockingRule]:
    """The rules whose keys are stored: those that propose pairs, and those that only find a value's holders."""
    return rules_for(layout, records) + rules_on(layout, "birthdate", "fk", SPELLING)


def _fitted(blocking: Blocking, layout: RecordLayout) -> Iterator[BlockingRule]:
    """A rule for each choice of the layout's groups of slots: one for each attribute, and none if a part is absent."""
    choices = []
    for part in blocking.key.split(" + "):
        kind, _, length = part.removesuffix(")").partition("(")
        choices.append([KeyPart(slot, int(length or VALUES[kind].key_length)) for slot in layout.groups(kind)])
    return (BlockingRule(parts, blocking.strong, blocking.budget) for parts in product(*choices))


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


@dataclass(frozen=True)
class BlockingKeys:
    """Every record's key under each rule. They propose pairs, and find a value's holders without reading records."""

    rules: list[str]
    """The name of each column's rule. A rule has a column for each choice of slots, as among several emails."""
    columns: list[Array]
    """32-bit keys, or zero for a record that has none."""

    @classmethod
    def of(cls, records: Records, rules: Iterable[BlockingRule]) -> Self:
        groups = records.layout.groups()
        choices = [
            (name, np.array(slots), np.array([part.length for part in rule.parts]))
            for name, rule in {str(rule): rule for rule in rules}.items()
            for slots in product(*(groups[part.slot] for part in rule.parts))
        ]
        columns = [np.empty(len(records), np.uint32) for _ in choices]

        def fill(rows: slice) -> None:
            cells = records.take(rows).cells
            for (_, slots, lengths), keys in zip(choices, columns, strict=True):
                _keys(cells, slots, lengths, keys[rows])

        in_parallel(fill, slices(len(records), _KEYING_ROWS))
        return cls([name for name, _, _ in choices], columns)

    def take(self, rows: Array) -> Self:
        return type(self)(self.rules, [keys[rows] for keys in self.columns])

    def entries(self, rule: BlockingRule, shared_with: Sequence[Self] = ()) -> Array:
        """Each key, packed with its row. With `shared_with`, only those that it has, and a few others by chance."""
        wanted = _EVERY_BUCKET
        if shared_with:
            buckets = np.concatenate([keys for other in shared_with for keys in other._under(rule)]) % _BUCKETS
            wanted = np.zeros(_BUCKETS // 8, np.uint8)
            np.bitwise_or.at(wanted, buckets >> 3, (1 << (buckets & 7)).astype(np.uint8))
        columns = self._under(rule)
        entries, count = np.empty(sum(map(len, columns)), np.int64), 0
        for keys in columns:
            count += _entries(read_only(keys.view()), wanted, entries[count:])
        return entries[:count]

    def holders(self, rules: Iterable[BlockingRule], shared_with: Sequence[Self]) -> list[Array]:
        """For each rule, the rows that share a key with any of `shared_with`, and a few others by chance."""
        return [self.entries(rule, shared_with).astype(np.int32) for rule in rules]

    def _under(self, rule: BlockingRule) -> list[Array]:
        return [keys for name, keys in zip(self.rules, self.columns, strict=True) if name == str(rule)]


@kernel
def _keys(cells: Cells, slots: Array, lengths: Array, keys: Array) -> None:
    for row in range(len(keys)):
        key = NO_VALUE
        keys[row] = 0
        for part in range(len(slots)):
            value, length = cells.values[row, slots[part]], lengths[part]
            if not value:
                break
            if length:
                text = text_of(cells, row, slots[part])
                value = hash_bytes(text[:length] if length > 0 else text[length:])
            key += combine(NO_VALUE, value)  # In any order, since names can be the wrong way round.
        else:
            keys[row] = max(np.uint32(key), np.uint32(1))


@kernel
def _entries(keys: Array, wanted: Array, entries: Array) -> int:
    """Pack each wanted key with its row, and count them. `wanted` has a bit for each bucket of keys."""
    count, last = 0, len(wanted) - 1
    for row in range(len(keys)):
        key = np.int64(keys[row])
        entries[np.uint64(count)] = key << 32 | row
        count += wanted[np.uint64(key >> 3 & last)] >> (key & 7) & (key != 0)
    return count


def propose_pairs(
    records: Records, fitted_to: int, stored_caps: Mapping[str, int], keep_keys: KeepKeys
) -> tuple[Array, Array, dict[str, int], dict[str, int]]:
    """The `candidates`, and for each rule, its cap and how many blocks are over it."""
    keys = BlockingKeys.of(records, keyed_rules(records.layout, fitted_to))
    keep_keys(keys.rules, keys.columns)
    caps, oversize = dict(stored_caps), {}

    def block(keys: BlockingKeys, rule: BlockingRule) -> Array:
        blocks = Blocks(rule, keys.entries(rule))
        cap = caps.setdefault(str(rule), rule.affordable_cap(blocks.census, len(records)))
        oversize[str(rule)] = over_cap(blocks.census, cap)
        return blocks.pairs(cap)

    proposed = in_parallel(partial(block, keys), rules_for(records.layout, fitted_to))
    del keys
    return *candidates(drain(proposed)), dict(sorted(caps.items())), dict(sorted(oversize.items()))
