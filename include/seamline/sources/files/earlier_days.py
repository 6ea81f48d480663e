"""Looks in a drop for the files of earlier days: late ones, and those that have changed since they loaded."""

from collections.abc import Sequence
from datetime import date, timedelta

from seamline.config.plan import Step
from seamline.context import Context
from seamline.lake.ledger import Ledger, first_day_in_effect
from seamline.sources.files.listing import DropListing, InputFiles, inputs_of

RECENT_DAYS = 7


def earlier_days(context: Context, feed: str, courier: str, due: Sequence[date]) -> tuple[set[date], set[date]]:
    """The days that have new files, and those of the `due` ones that still lack some."""
    listing, wanted, lacking = DropListing(context, feed, courier, look=False), set(), set()
    ledger, fetch = listing.landing.ledger, Step("fetch", feed, courier)
    since = first_day_in_effect(ledger.deliveries)
    longest = max(RECENT_DAYS, *(source.look_back for source in context.project.feeds[feed].sources))
    recent = (context.day - timedelta(days=back + 1) for back in range(longest))
    absent = _days_without_files(context, feed, courier, ledger)
    for day in sorted({*due, *recent, *absent}, reverse=True):
        for drop in inputs_of(context, feed, courier, day):
            is_asked_for = (context.day - day).days <= drop.source.look_back
            is_recent = (context.day - day).days <= RECENT_DAYS and drop.day >= ledger.folded_before
            # `delta_Mon.csv` may by now be next Monday's.
            is_watched = is_recent and (drop.is_dated_in_full or "*" in drop.pattern)
            is_watched |= day in absent and drop.is_dated_in_full and drop.source.required
            if not is_asked_for and (drop.day < since or not (day in due or is_watched)):
                continue
            if drop.is_named_like(context.day - day):
                is_lacking = _may_be_overwritten(context, fetch, drop, day)
            elif any(listing.is_new(match.entry) for match in listing.look(drop).matches):
                is_lacking = False
                if is_asked_for or day in due or context.lake.runs.read(day, fetch.id):
                    wanted.add(day)
            else:
                is_lacking = True
            if is_lacking and day in due and drop.source.required and not listing.is_delivered(drop):
                lacking.add(day)
    return wanted, lacking


def _days_without_files(context: Context, feed: str, courier: str, ledger: Ledger) -> set[date]:
    """The days on which a required input was expected and brought nothing. Its file counts whenever it comes."""
    found = set[date]()
    for index, source in enumerate(context.project.feeds[feed].sources):
        loaded = {each.arrival.day for each in ledger.deliveries if each.arrival.source == index}
        if source.courier == courier and source.required and loaded:
            first = max(min(loaded), ledger.folded_before, first_day_in_effect(ledger.deliveries))
            days = (first + timedelta(days=count) for count in range((context.day - first).days + source.day_offset))
            found.update(day - timedelta(days=source.day_offset) for day in days if day not in loaded)
    return {day for day in found if context.project.runs_on(courier, day)}


def _may_be_overwritten(context: Context, fetch: Step, drop: InputFiles, day: date) -> bool:
    """Whether changes that came under today's name on a day with no fetch may have been lost."""
    if "*" in drop.pattern or drop.source.load == "truncate":
        return False
    # With no schedule, a sender of undated files cannot be expected to send on days that nobody runs.
    is_scheduled = context.project.schedule or context.project.couriers[fetch.courier].schedule
    return bool(is_scheduled or context.lake.runs.read(day, Step("wait", fetch.name, fetch.courier).id))
