"""Keeps erased people out of what a load writes."""

from collections import Counter
from dataclasses import dataclass, field, replace

import polars as pl
import pyarrow as pa

from seamline.config.feeds import Feed
from seamline.lake.ledger import Parsed
from seamline.load.parse.sorting import Sorted
from seamline.privacy.filter import Sieve, Sifted, sift_rejects
from seamline.privacy.filter.texts import as_batch


@dataclass
class Suppressed:
    """By `_delivery`."""

    rows: Counter[int] = field(default_factory=Counter)
    rejects: Counter[int] = field(default_factory=Counter)
    holders: set[int] = field(default_factory=set)
    """The files that hold anything of an erased person, if only a mention."""
    leads: set[tuple[int, int]] = field(default_factory=set)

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


def without_erased(chunk: Sorted, sieve: Sieve, feed: Feed) -> tuple[Sorted, Suppressed]:
    found = Suppressed()

    def kept(sifted: Sifted, counts: Counter[int]) -> pa.RecordBatch:
        if sifted.is_changed:
            deliveries = sifted.batch["_delivery"].to_numpy()
            counts.update(deliveries[sifted.is_theirs].tolist())
            found.holders.update(deliveries[sifted.is_theirs | sifted.is_mentioning].tolist())
        return sifted.kept

    sifted = sieve.sift(chunk.rows)
    named = chunk.rows.filter(sifted.is_named)
    for delivery in named["_delivery"].unique().to_pylist():
        own = named.filter(named["_delivery"].to_numpy() == delivery)
        found.leads.update((delivery, lead) for lead in sieve.leads_in(own))
    rows, deletes = kept(sifted, found.rows), kept(sieve.sift_markers(chunk.deletes), found.rows)
    rejects = None
    if chunk.rejects is not None:
        rejects = pl.DataFrame(kept(sift_rejects(sieve, feed, as_batch(chunk.rejects)), found.rejects))
    return replace(chunk, rows=rows, deletes=deletes, rejects=rejects), found
