"""Finds the person that `forget`, `person --export` or `trace` is about."""

from collections.abc import Iterator
from contextlib import contextmanager

from seamline.context import Context
from seamline.errors import DataError
from seamline.lake.erasures import Suppression
from seamline.privacy.erase.rebuilding import catch_up, is_behind
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.requests import Match, Request, match_requests
from seamline.runner.dry_run import copy_of_lake
from seamline_cli.common import note, warn

_PEOPLE_LISTED = 20


@contextmanager
def stitched_view(context: Context) -> Iterator[Context]:
    """For commands that must change nothing: the lake or, if it has records to stitch, a copy where they are."""
    if not is_behind(context):
        yield context
        return
    with copy_of_lake(context) as copy:
        warn(*catch_up(copy))
        yield copy


def identify(context: Context, request: Request) -> tuple[IdentifierIndex, Match]:
    """The one person that a request means, if any. If it may mean several, they are listed and it is refused."""
    index = IdentifierIndex(context)
    (match,) = match_requests(index, Suppression.of(context.lake), [request])
    if not match.doubt:
        return index, match
    for person in match.people[:_PEOPLE_LISTED]:
        note(f"  {person}")
    remedy = "Check what you gave: an email goes after --email, and a phone number, like +12065550101, after --phone."
    if match.people:
        remedy = "Look at each with `seamline person ID`, and give the id of the one who asked."
    raise DataError(f"{match.doubt}, so nothing was done", remedy)
