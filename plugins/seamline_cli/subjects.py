"""Finds the person that `forget`, `person --export` or `trace` is about."""

from collections.abc import Iterator
from contextlib import contextmanager

from seamline.context import Context
from seamline.errors import DataError
from seamline.lake.erasures import Suppression
from seamline.privacy.erase.rebuilding import catch_up, is_behind
from seamline.privacy.matching import Match, Request, match_requests
from seamline.privacy.register import Register
from seamline.runner.rehearsal import copy_of_lake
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


def identify(context: Context, request: Request) -> tuple[Register, Match]:
    """The one person that a request means, if any. If it may mean several, they are listed and it is refused."""
    register = Register(context)
    (match,) = match_requests(register, Suppression.of(context.lake), [request])
    if not match.doubt:
        return register, match
    for person in match.people[:_PEOPLE_LISTED]:
        note(f"  {person}")
    remedy = "Look at each with `seamline person ID`, and give the id of the one who asked." * bool(match.people)
    otherwise = "Check what you gave: an email goes after --email, a phone number after --phone."
    raise DataError(f"{match.doubt}, so nothing was done", remedy or otherwise)
