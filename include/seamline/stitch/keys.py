"""Every record's key under each rule. They propose pairs, and find the holders of a value without reading a record."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from seamline.kernels.compiled import Array, in_parallel, kernel, read_only, slices
from seamline.kernels.hashing import NO_VALUE, combine, hash_bytes
from seamline.stitch.block import Rule
from seamline.stitch.records import Cells, Records, text_of

_BATCH_ROWS = 8192
"""Few enough to stay in the processor's cache while one rule after another is applied."""
_BUCKETS = 1 << 22
_EVERY_BUCKET = np.packbits([True] * 8)

KeepKeys = Callable[[list[str], Iterable[Array]], object]
"""Is handed a run's keys as soon as they are known, perhaps a column at a time: they are too large to hold."""


@dataclass(frozen=True)
class Keys:
    rules: list[str]
    """Each column's. A rule has one for each choice of slots, as among several emails."""
    columns: list[Array]
    """32-bit keys, or zero for a record that has none."""

    @classmethod
    def of(cls, records: Records, rules: Iterable[Rule]) -> Self:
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

        in_parallel(fill, slices(len(records), _BATCH_ROWS))
        return cls([name for name, _, _ in choices], columns)

    def take(self, rows: Array) -> Self:
        return type(self)(self.rules, [keys[rows] for keys in self.columns])

    def entries(self, rule: Rule, shared_with: Sequence[Self] = ()) -> Array:
        """Each key, packed with its row. With `shared_with`, only the keys that those have, and a few by chance."""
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

    def holders(self, rules: Iterable[Rule], shared_with: Sequence[Self]) -> list[Array]:
        """For each rule, the rows of those `entries`."""
        return [self.entries(rule, shared_with).astype(np.int32) for rule in rules]

    def _under(self, rule: Rule) -> list[Array]:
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
            key = combine(key, value)
        else:
            keys[row] = max(np.uint32(key), np.uint32(1))


@kernel
def _entries(keys: Array, wanted: Array, entries: Array) -> int:
    """`wanted` has a bit for each bucket of keys."""
    count, last = 0, len(wanted) - 1
    for row in range(len(keys)):
        key = np.int64(keys[row])
        entries[np.uint64(count)] = key << 32 | row
        count += wanted[np.uint64(key >> 3 & last)] >> (key & 7) & (key != 0)
    return count
