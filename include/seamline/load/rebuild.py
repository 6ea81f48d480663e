"""Brings a table in line with its ledger, touching as little as it can."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import polars as pl
import pyarrow as pa

from seamline.errors import ConfigError
from seamline.lake import Table
from seamline.lake.history import parts_of
from seamline.lake.ledger import Delivery, Ledger, Shape, in_effect, ranks_of
from seamline.load.keys import KeyFilter, hash_keys
from seamline.load.winners import Candidate, Contest

_MOST_WRITERS = 4


def contest_for(table: Table, schema: pa.Schema, shape: Shape, deliveries: Iterable[Delivery]) -> Contest:
    return Contest(table.store, schema, shape.key, shape.updated, ranks_of(deliveries))


def history_of(
    ledger: Ledger, deliveries: Iterable[Delivery], kind: Literal["rows", "deletes"], keys: KeyFilter | None = None
) -> list[Candidate]:
    return [Candidate(part, ids, keys) for part, ids in parts_of(ledger, deliveries, kind)]


def changes(old: Shape, new: Shape) -> list[str]:
    """History is typed and checked against its key, so it cannot serve a feed in which those have changed."""
    types = dict(old.columns)
    retyped = [f"the type of `{name}`" for name, kind in new.columns if types.get(name, kind) != kind]
    return retyped + ["the key"] * (old.key != new.key)


def check_shapes(feed: str, ledger: Ledger, shape: Shape, deliveries: Iterable[Delivery]) -> None:
    loads = (ledger.loads[load] for load in {delivery.load for delivery in deliveries})
    for load in sorted(loads, key=lambda load: not load.is_base):
        if changed := changes(load.shape, shape):
            remedy = f"Run `seamline reload {feed}` to read them again, or undo the change."
            if load.is_base:
                remedy = (
                    f"Those before {ledger.folded_before} have been folded and cannot be read again. "
                    "Undo the change and make it in SQL, or rename the feed to start a new table."
                )
            raise ConfigError(f"{' and '.join(changed)} changed since the feed `{feed}` loaded its files", remedy)


class Rebuild:
    """A table's next version. `before` is what was in effect in `table`; the ledger has since gained deliveries."""

    def __init__(
        self, table: Table, ledger: Ledger, before: Sequence[Delivery], schema: pa.Schema, shape: Shape
    ) -> None:
        self._table, self._ledger, self._shape = table, ledger, shape
        self.after = in_effect(ledger.deliveries)
        check_shapes(table.name, ledger, shape, self.after)
        self._contest = contest_for(table, schema, shape, self.after)
        was, now = {id(delivery) for delivery in before}, {id(delivery) for delivery in self.after}
        self.gained = [delivery for delivery in self.after if id(delivery) not in was]
        staying = [delivery for delivery in before if id(delivery) in now]
        retired = [delivery for delivery in before if id(delivery) not in now]

        self._current: list[Candidate] = []
        if ledger.shape != shape or not staying or any(delivery.arrival.snapshot for delivery in self.gained):
            self._history = history_of(ledger, self.after, "rows")
        else:
            ids = {delivery.arrival.id for delivery in staying} if retired else None
            self._current = [Candidate(part, ids) for part in table.parts]
            self._history = history_of(ledger, self.gained, "rows") + self._uncovered(retired, staying)
        # Every delete marker competes every time, so that no backfill revives a row.
        markers = history_of(ledger, self.after, "deletes")
        self.losers: Counter[int] = self._contest.decide([*self._current, *self._history, *markers])

    @property
    def rows(self) -> int:
        return sum(candidate.survivors for candidate in (*self._current, *self._history))

    def publish(self) -> Table:
        change = self._table.change(self._contest.schema)
        same_shape = (load for load in self._ledger.loads.values() if load.shape.columns == self._shape.columns)
        linkable = {part for load in same_shape for part in load.rows}
        kept = [candidate.part for candidate in self._current if candidate.alive.all()]
        thinned = [candidate for candidate in self._current if not candidate.alive.all()]
        for candidate in self._history:
            if candidate.alive.all() and candidate.part in linkable:
                change.link(candidate.part)
            else:
                thinned.append(candidate)

        writers = min(os.cpu_count() or 1, _MOST_WRITERS, sum(each.survivors for each in thinned) // 500_000 + 1)
        # Each writer takes neighbouring parts, so that rows stay in order and an export need not sort them.
        each = -(-len(thinned) // writers) or 1
        shares = [self._contest.survivors(thinned[start : start + each]) for start in range(0, len(thinned), each)]
        with ThreadPoolExecutor(writers) as pool:
            list(pool.map(change.write, shares))
        self._ledger.shape = self._shape
        self._ledger.save(self._table, change)
        return change.commit(keep=kept)

    def _uncovered(self, retired: Sequence[Delivery], staying: Sequence[Delivery]) -> list[Candidate]:
        """The older rows that retired deliveries may have beaten."""
        if not retired or not self._shape.key:
            return []
        keys = KeyFilter(sum(delivery.parsed.read for delivery in retired))
        for candidate in history_of(self._ledger, retired, "rows") + history_of(self._ledger, retired, "deletes"):
            for _, batch in self._contest.read(candidate.part, self._shape.key):
                keys.add(hash_keys(pl.DataFrame(batch), self._shape.key))
        return history_of(self._ledger, staying, "rows", keys)
