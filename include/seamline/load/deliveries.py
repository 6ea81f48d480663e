"""The rules of deliveries: which parsed files are news, what they replace, and which make up the table."""

from collections.abc import Iterable, Sequence
from datetime import date

from seamline.context import counted
from seamline.errors import DataError
from seamline.lake.inbox import Control
from seamline.lake.ledger import Delivery, Ledger


def in_effect(deliveries: Iterable[Delivery]) -> list[Delivery]:
    """The newest snapshot, and the changes from its day on."""
    live = [delivery for delivery in deliveries if not delivery.replaced]
    since = max((delivery.arrival.day for delivery in live if delivery.arrival.snapshot), default=date.min)
    return [delivery for delivery in live if delivery.arrival.day >= since]


def without_resends(ledger: Ledger, parsed: Sequence[Delivery]) -> list[Delivery]:
    """Leave out files that hold what their path held last time, however they were packed or encrypted."""
    live = sorted(ledger.live, key=lambda delivery: delivery.arrival.fetched)
    by_slot = {delivery.arrival.slot: delivery.parsed.content for delivery in live}
    by_place = {delivery.arrival.place: delivery for delivery in live}

    def is_repeat(delivery: Delivery) -> bool:
        latest = by_place.get(delivery.arrival.place)
        # A file that was fetched before the latest one, and only loads now, repeats nothing.
        is_later = latest is not None and latest.arrival.fetched <= delivery.arrival.fetched
        return latest is not None and is_later and latest.parsed.content == delivery.parsed.content

    changed = [delivery for delivery in parsed if by_slot.get(delivery.arrival.slot) != delivery.parsed.content]
    news = [delivery for delivery in changed if not is_repeat(delivery)]
    # A snapshot is all of its day's files, so one changed part makes the unchanged parts count too.
    snapshot_days = {delivery.arrival.day for delivery in (*live, *news) if delivery.arrival.snapshot}
    return [
        delivery
        for delivery in changed
        if not is_repeat(delivery) or (delivery.arrival.snapshot and delivery.arrival.day in snapshot_days)
    ]


def enter(ledger: Ledger, new: Sequence[Delivery], withdrawn: Iterable[int] = ()) -> None:
    """Add deliveries to the ledger, retiring those that they correct."""
    slots, gone = {delivery.arrival.slot for delivery in new}, set(withdrawn)
    corrected = [each for each in ledger.live if each.arrival.slot in slots or (gone and each.arrival.id in gone)]
    for delivery in (*corrected, *(delivery for delivery in new if delivery.arrival.snapshot)):
        if delivery.arrival.day < ledger.folded_before:
            raise DataError(
                f"history before {ledger.folded_before} has been folded, so it cannot take a correction or a snapshot",
                "Remove the file from the drop, and have its rows sent for a later day.",
                file=delivery.arrival.path,
            )
    for delivery in corrected:
        delivery.replaced = True
    ledger.deliveries += new


def check_controls(ledger: Ledger, controls: Iterable[Control]) -> None:
    for control in controls:
        versions = sorted(ledger.live, key=lambda each: (each.arrival.day == control.day, each.arrival.fetched))
        rows_in = {delivery.arrival.path: delivery.parsed.read for delivery in versions}
        read = sum(rows_in.get(path, 0) for path in control.files)
        if read != control.rows:
            raise DataError(
                f"the control file states {counted(control.rows, 'row')}, but its files hold {read:,}; nothing loaded",
                "Ask the sender for the whole delivery, and run the day again.",
                file=control.path,
            )
