"""The rules of deliveries: which parsed files are news, what they replace, and which make up the table."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from seamline.config.feeds import Feed
from seamline.context import counted
from seamline.errors import DataError
from seamline.lake.inbox import Control
from seamline.lake.ledger import Arrival, Delivery, Ledger
from seamline.load.inputs import Inputs


def without_resends(
    ledger: Ledger, inputs: Inputs, parsed: Sequence[Delivery], waiting: Iterable[Arrival]
) -> list[Delivery]:
    """Leave out files that hold what their path held last time, however they were packed or encrypted.

    What it held last time may be among the `waiting`, which other days have fetched and not loaded.
    """
    live = ledger.live
    loaded = [(inputs.under_todays_courier(each.arrival), each.parsed.content) for each in live]
    by_slot = {arrival.slot: content for arrival, content in loaded}
    versions = sorted([*loaded, *((arrival, "") for arrival in waiting)], key=lambda version: version[0].fetched)
    by_place = {arrival.place: (arrival.fetched, content) for arrival, content in versions}

    def is_repeat(delivery: Delivery) -> bool:
        fetched, content = by_place.get(delivery.arrival.place, (0, None))
        # A file that was fetched before the latest one, and only loads now, repeats nothing.
        return content == delivery.parsed.content and fetched <= delivery.arrival.fetched

    changed = [delivery for delivery in parsed if by_slot.get(delivery.arrival.slot) != delivery.parsed.content]
    news = [delivery for delivery in changed if not is_repeat(delivery)]
    # A snapshot is all of its day's files, so one changed part makes the unchanged parts count too.
    snapshot_days = {
        delivery.arrival.day for delivery in (*live, *news) if delivery.arrival.snapshot and delivery.stands
    }
    return [
        delivery
        for delivery in changed
        if not is_repeat(delivery) or (delivery.arrival.snapshot and delivery.arrival.day in snapshot_days)
    ]


def repeats_among(parsed: Sequence[Delivery], ledger: Ledger, feed: Feed) -> Iterator[tuple[str, Arrival]]:
    """The versions of dropped files that hold what their path last loaded, each with that arrival."""
    latest = {each.arrival.place: each for each in sorted(ledger.live, key=lambda each: each.arrival.fetched)}
    for delivery in (each for each in parsed if feed.sources[each.arrival.source].files):
        original = latest.get(delivery.arrival.place)
        if original and original.arrival != delivery.arrival and original.parsed.content == delivery.parsed.content:
            yield delivery.arrival.version, original.arrival


def enter(ledger: Ledger, inputs: Inputs, new: Sequence[Delivery], withdrawn: Collection[int]) -> None:
    """Add deliveries to the ledger, retiring those that they correct."""
    slots = {delivery.arrival.slot: delivery.arrival.fetched for delivery in new}
    corrected = [
        each
        for each in ledger.live
        if inputs.under_todays_courier(each.arrival).slot in slots or (withdrawn and each.arrival.id in withdrawn)
    ]
    for delivery in (*corrected, *(delivery for delivery in new if delivery.arrival.snapshot)):
        if delivery.arrival.day < ledger.folded_before:
            raise DataError(
                f"history before {ledger.folded_before} has been folded, so it cannot take a correction or a snapshot",
                "Remove it from the drop, run its day with --skip-missing, and have its rows sent for a later day.",
                file=delivery.arrival.path,
            )
    newest = max(slots.values())
    for delivery in corrected:
        delivery.replaced = True
        delivery.replaced_by = slots.get(inputs.under_todays_courier(delivery.arrival).slot, newest)
    ledger.deliveries += new


def check_controls(deliveries: Sequence[Delivery], controls: Iterable[Control]) -> None:
    for control in controls:
        versions = sorted(deliveries, key=lambda each: (each.arrival.day == control.day, each.arrival.fetched))
        rows_in = {delivery.arrival.path: delivery.parsed.read for delivery in versions}
        read = sum(rows_in.get(path, 0) for path in control.files)
        if read != control.rows:
            raise DataError(
                f"the control file states {counted(control.rows, 'row')}, but its files hold {read:,}; nothing loaded",
                "Ask the sender for the whole delivery, and run the day again.",
                file=control.path,
            )
