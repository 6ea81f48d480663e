"""Rewrites the files of a table, and of its history, without the erased."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, compress

import polars as pl

from seamline.lake import Part, PartWriter
from seamline.lake.erasures import Suppression
from seamline.lake.history import Kind
from seamline.lake.ledger import Delivery
from seamline.privacy.filter import ErasureFilter, Filtered
from seamline.privacy.tables import KINDS, LakeTable

_SMALL_PART_ROWS = 5000


def scrub(stored: LakeTable, suppression: Suppression) -> bool:
    """Publish a version that has nothing of them, and say whether this one had. `sweep` then deletes the old files."""
    table, ledger = stored.table, stored.ledger
    change = table.change(table.schema)
    holders = _scrub_history(stored, suppression, change.id)
    kept = [part for part in table.parts if not any(each.is_changed for each in stored.filtered(suppression, [part]))]
    change.write(each.kept for each in stored.filtered(suppression, [part for part in table.parts if part not in kept]))
    cursors = _drop_cursors(ledger.deliveries, ErasureFilter(suppression, stored.roles))
    if not (holders or cursors) and len(kept) == len(table.parts):
        # A load that read its files before the erasure began must fail to commit them.
        table.rearrange()
        return False
    if stored.has_history:
        for delivery in ledger.deliveries:
            delivery.parsed.holds_erased |= delivery.arrival.id in holders
            delivery.edition = change.id
        ledger.save(table, change)
    change.commit(table.state, keep=kept)
    return True


def _scrub_history(stored: LakeTable, suppression: Suppression, change: int) -> set[int]:
    """Put new parts in the ledger in place of those that hold them, and return the deliveries that did."""
    holders: set[int] = set()

    def without_them(part: Part, kind: Kind) -> list[Part]:
        found = _deliveries_in(stored.filtered(suppression, [part], kind))
        if not found:
            return [part]
        holders.update(found)
        batches = (filtered.kept for filtered in stored.filtered(suppression, [part], kind))
        first, area = next(batches), part.path.partition("/")[0]
        with PartWriter(stored.table.store, f"{area}/{stored.name}/{change}", first.schema) as writer:
            for batch in chain([first], batches):
                writer.write(batch)
        return writer.parts

    for kind in KINDS:
        clean = _clean_small_parts(stored, suppression, kind)
        for load in stored.ledger.loads.values():
            replaced = ([part] if part in clean else without_them(part, kind) for part in getattr(load, kind))
            setattr(load, kind, list(chain.from_iterable(replaced)))
    return holders


def _clean_small_parts(stored: LakeTable, suppression: Suppression, kind: Kind) -> set[Part]:
    """The small parts that hold nobody erased. They are filtered together, which is quicker than one by one."""
    small = [part for part in stored.history(kind) if part.rows < _SMALL_PART_ROWS]
    found = _deliveries_in(stored.filtered(suppression, small, kind))

    def is_clean(part: Part) -> bool:
        return all(found.isdisjoint(batch[0].unique().to_pylist()) for batch in stored.read([part], ["_delivery"]))

    return set(filter(is_clean, small) if found else small)


def _deliveries_in(batches: Iterable[Filtered]) -> set[int]:
    found = (each.batch["_delivery"].filter(each.is_theirs | each.is_mentioning) for each in batches)
    return {delivery for deliveries in found for delivery in deliveries.unique().to_pylist()}


def _drop_cursors(deliveries: list[Delivery], erased: ErasureFilter) -> bool:
    """Blank the cursors of APIs that page by email address, if it is theirs. The next pull then starts afresh."""
    cursors = [(each, each.arrival.cursor) for each in deliveries if each.arrival.cursor]
    names_them = erased.has_their_email(pl.Series([cursor.value for _, cursor in cursors], dtype=pl.String))
    for delivery, cursor in compress(cursors, names_them):
        delivery.arrival = replace(delivery.arrival, cursor=replace(cursor, value=""))
    return bool(names_them.any())
