"""The load step, in a lake where someone may have been erased."""

from seamline.context import Context, Outcome
from seamline.lake.erasures import anybody_is_erased
from seamline.load.step import load as load_feed
from seamline.sources.streams.fetch import clear_loaded


def load(context: Context, feed: str) -> Outcome:
    """A stream's events would otherwise stay in its spool, as they were sent, until the next day's fetch."""
    outcome = load_feed(context, feed)
    for courier in context.project.feeds[feed].couriers:
        if context.project.couriers[courier].kind == "stream" and anybody_is_erased(context.lake.store):
            clear_loaded(context, courier)
    return outcome
