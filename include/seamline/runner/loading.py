"""The parse and load steps, in a lake where someone may have been erased."""

from collections.abc import Iterator
from contextlib import contextmanager

from seamline.context import Context, Outcome, counted
from seamline.errors import DataError
from seamline.lake.erasures import Suppression, anybody_is_erased
from seamline.load.staging import parse as parse_feed
from seamline.load.step import load as load_feed
from seamline.privacy.erase.landed import delete_partly_read, delete_waiting
from seamline.privacy.holdings import holding
from seamline.sources.stream.fetch import clear_loaded


def parse(context: Context, feed: str) -> Outcome:
    with _keeping_nobody_erased(context, feed):
        return parse_feed(context, feed)


def load(context: Context, feed: str) -> Outcome:
    with _keeping_nobody_erased(context, feed):
        outcome = load_feed(context, feed)
    if anybody_is_erased(context.lake.store):
        delete_partly_read(holding(context, feed))
        # A stream's events would otherwise stay in its spool, as they were sent, until the next day's fetch.
        for courier in context.project.feeds[feed].couriers:
            if context.project.couriers[courier].kind == "stream":
                clear_loaded(context, courier)
    return outcome


@contextmanager
def _keeping_nobody_erased(context: Context, feed: str) -> Iterator[None]:
    """A file that fails or is held may wait for ever."""
    try:
        yield
    except DataError as error:
        if (erased := Suppression.of(context.lake)) and (count := delete_waiting(holding(context, feed), erased)):
            error.remedy += f" The lake keeps no copy of {counted(count, 'file')} that may hold an erased person."
        raise
