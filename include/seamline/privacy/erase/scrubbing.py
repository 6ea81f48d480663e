"""Rewrites the files of a table, and of its history, without the erased."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, compress

import polars as pl

from seamline.lake import Part, PartWriter
from seamline.lake.erasures import Suppression
from seamline.lake.history import Kind
from seamline.lake.ledger import Delivery
from seamline.privacy.filter import Sieve, Sifted
from seamline.privacy.holdings import KINDS, Holding

_SMALL_PART_ROWS = 5000


def scrub(holding: Holding, suppression: Suppression) -> bool:
    """Publish a version that has nothing of them, and say whether this one had. `sweep` then deletes the old files."""
    table, ledger = holding.table, holding.ledger
    change = table.change(table.schema)
    holders = _scrub_history(holding, suppression, change.id)
    kept = [part for part in table.parts if not any(each.is_changed for each in holding.sift(suppression, [part]))]
    change.write(each.kept for each in holding.sift(suppression, [part for part in table.parts if part not in kept]))
    cursors = _drop_cursors(ledger.deliveries, Sieve(suppression, holding.roles))
    if not (holders or cursors) and len(kept) == len(table.parts):
        # A load that read its files before the erasure began must fail to commit them.
        table.rearrange()
        return False
    if holding.has_history:
        for delivery in ledger.deliveries:
            delivery.parsed.holds_erased |= delivery.arrival.id in holders
            delivery.edition = change.id
        ledger.save(table, change)
    change.commit(table.state, keep=kept)
    return True


def _scrub_history(holding: Holding, suppression: Suppression, change: int) -> set[int]:
    """Put new parts in the ledger in place of those that hold them, and return the deliveries that did."""
    holders: set[int] = set()

    def without_them(part: Part, kind: Kind) -> list[Part]:
        found = _deliveries_in(holding.sift(suppression, [part], kind))
        if not found:
            return [part]
        holders.update(found)
        batches = (sifted.kept for sifted in holding.sift(suppression, [part], kind))
        first, area = next(batches), part.path.partition("/")[0]
        with PartWriter(holding.table.store, f"{area}/{holding.name}/{change}", first.schema) as writer:
            for batch in chain([first], batches):
                writer.write(batch)
        return writer.parts

    for kind in KINDS:
        clean = _clean_small_parts(holding, suppression, kind)
        for load in holding.ledger.loads.values():
            replaced = ([part] if part in clean else without_them(part, kind) for part in getattr(load, kind))
            setattr(load, kind, list(chain.from_iterable(replaced)))
    return holders


def _clean_small_parts(holding: Holding, suppression: Suppression, kind: Kind) -> set[Part]:
    """They are sifted together. Those that have no row of a delivery that holds the erased need no second look."""
    small = [part for part in holding.history(kind) if part.rows < _SMALL_PART_ROWS]
    found = _deliveries_in(holding.sift(suppression, small, kind))

    def is_clean(part: Part) -> bool:
        return all(found.isdisjoint(batch[0].unique().to_pylist()) for batch in holding.read([part], ["_delivery"]))

    return set(filter(is_clean, small) if found else small)


def _deliveries_in(batches: Iterable[Sifted]) -> set[int]:
    found = (each.batch["_delivery"].filter(each.is_theirs | each.is_mentioning) for each in batches)
    return {delivery for deliveries in found for delivery in deliveries.unique().to_pylist()}


def _drop_cursors(deliveries: list[Delivery], sieve: Sieve) -> bool:
    """An API that pages by address can leave one in its cursor. Without that, the next pull starts afresh."""
    cursors = [(each, each.arrival.cursor) for each in deliveries if each.arrival.cursor]
    names_them = sieve.is_in(pl.Series([cursor.value for _, cursor in cursors], dtype=pl.String))
    for delivery, cursor in compress(cursors, names_them):
        delivery.arrival = replace(delivery.arrival, cursor=replace(cursor, value=""))
    return bool(names_them.any())
