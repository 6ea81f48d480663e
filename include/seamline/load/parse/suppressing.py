"""Keeps erased people out of what a load writes."""

from collections import Counter
from dataclasses import dataclass, field, replace

import polars as pl
import pyarrow as pa

from seamline.lake.ledger import Parsed
from seamline.load.parse.sorting import Sorted
from seamline.privacy.filter import ErasureFilter, Filtered, filter_rejects


@dataclass
class Suppressed:
    """What the erasure filter kept out of a load, by `_delivery`."""

    rows: Counter[int] = field(default_factory=Counter)
    rejects: Counter[int] = field(default_factory=Counter)
    holders: set[int] = field(default_factory=set)
    """The files that hold anything of an erased person, if only a mention."""
    leads: set[tuple[int, int]] = field(default_factory=set)
    """The hashes of new keys under which erased people came."""

    def add(self, other: "Suppressed") -> None:
        self.rows += other.rows
        self.rejects += other.rejects
        self.holders |= other.holders
        self.leads |= other.leads

    def enter(self, delivery: int, parsed: Parsed) -> None:
        """An erased person's bad row counts towards `max_bad_rows` as it would have, and is then not kept."""
        parsed.suppressed += self.rows[delivery] + self.rejects[delivery]
        parsed.rejected -= self.rejects[delivery]
        parsed.holds_erased |= delivery in self.holders
        parsed.leads = sorted(lead for own, lead in self.leads if own == delivery)


def without_erased(chunk: Sorted, erased: ErasureFilter) -> tuple[Sorted, Suppressed]:
    found = Suppressed()

    def kept(filtered: Filtered, counts: Counter[int]) -> pa.RecordBatch:
        if filtered.is_changed:
            deliveries = filtered.batch["_delivery"].to_numpy()
            counts.update(deliveries[filtered.is_theirs].tolist())
            found.holders.update(deliveries[filtered.is_theirs | filtered.is_mentioning].tolist())
        return filtered.kept

    filtered = erased.apply(chunk.rows)
    named = chunk.rows.filter(filtered.is_named)
    for delivery in named["_delivery"].unique().to_pylist():
        own = named.filter(named["_delivery"].to_numpy() == delivery)
        found.leads.update((delivery, lead) for lead in erased.new_keys_in(own))
    rows, deletes = kept(filtered, found.rows), kept(erased.apply_to_deletes(chunk.deletes), found.rows)
    rejects = None
    if chunk.rejects is not None:
        rejects = pl.DataFrame(kept(filter_rejects(erased, chunk.rejects), found.rejects))
    return replace(chunk, rows=rows, deletes=deletes, rejects=rejects), found
