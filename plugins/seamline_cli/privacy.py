"""What `forget`, `trace` and `person --export` do: find one person, and show or erase what the lake holds of them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import polars as pl
import typer
from pydantic_core import to_json

from seamline.context import Context, counted
from seamline.errors import ConfigError, DataError
from seamline.lake.erasures import Suppression
from seamline.privacy.access import access_report
from seamline.privacy.erase.erasure import ErasureResult, erase, finish
from seamline.privacy.erase.rebuilding import catch_up, is_behind, on_latest_day
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.preview import Preview, Receipt, preview
from seamline.privacy.requests import Match, Request, match_requests, waiting_requests
from seamline.privacy.trace import Trace, trace_person, trace_row
from seamline.runner.dry_run import copy_of_lake
from seamline_cli.common import confirmed, note, warn
from seamline_cli.printing import print_frame

_PEOPLE_LISTED = 20
_DOUBT = " (perhaps: its rows cannot be traced)"


def forget_person(
    context: Context, email: str | None, phone: str | None, ids: tuple[str, ...], request: str | None, *, yes: bool
) -> None:
    context = on_latest_day(context)
    earlier, asked = finish(context), Request(email, phone, ids)
    if asked == Request() and request is None:
        if not (earlier.receipts or earlier.obstacles):
            raise ConfigError("say whom to erase", "Give --email, --phone or --id.")
        return _report(context, earlier)
    if request is not None and request not in {each.key for each in waiting_requests(context)}:
        remedy = "Look it up in the feed that `privacy.requests` names."
        raise ConfigError("no request with that key is waiting", remedy)
    if not yes:
        with _stitched_view(context) as view:
            if not _show_preview(view, asked, request):
                return _report(context, earlier)
        if not confirmed("Erase this for good?"):
            return note("Nothing was erased. To erase, add --yes.")
    warn(*catch_up(context))
    found = _show_preview(context, asked, request, quietly=not yes)
    return _report(context, erase(context, found) if found else earlier)


def _show_preview(context: Context, asked: Request, request: str | None, *, quietly: bool = False) -> Preview | None:
    """Print and return what an erasure would remove, or None if there is nothing to do."""
    index, match = (IdentifierIndex(context), Match()) if asked == Request() else _identify(context, asked)
    if match.is_done and request is None:
        typer.echo("They have been erased already.")
        return None
    found = preview(index, [match], None if request is None else pl.Series([request]))
    if not quietly:
        typer.echo("\n".join(_preview_lines(found.receipt, match)))
    return found


def _preview_lines(receipt: Receipt, match: Match) -> Iterator[str]:
    if match.people:
        yield f"{', '.join(match.people)}: {counted(receipt.records, 'record')}"
    elif match.contacts:
        yield "Nobody in the lake matches. Whatever arrives with this contact from now on is kept out."
    for name, found in receipt.tables.items():
        counts = [counted(found.rows, "row"), f"{found.history:,} in history", f"{found.rejects:,} rejected"]
        counts.append(f"{counted(found.mentions, 'mention')} in other people's rows")
        yield f"  {name}: {', '.join(count for count in counts if not count.startswith('0 '))}"
    if receipt.tables:
        yield "Sent to:" if receipt.recipients else "No export has sent them."
    for each in receipt.recipients:
        action = "its next delivery removes them" if each.is_told else "ask the recipient to erase them"
        doubt = "" if each.is_certain else _DOUBT
        yield f"  {each.destination} ({each.address}) by `{each.export}` on {each.days}{doubt}; {action}"


def _report(context: Context, result: ErasureResult) -> None:
    if result.obstacles:
        for obstacle in result.obstacles:
            note(f"  {obstacle}")
        remedy = "Put that right. The next run then finishes it, and so does `seamline forget` with no options."
        raise DataError("the erasure is recorded, but could not be finished", remedy)
    for receipt in result.receipts:
        warn(*receipt.warnings)
        files = counted(receipt.files_deleted, "landed file")
        typer.echo(f"Erased, and {files} deleted. The receipt is {context.lake.store.uri(receipt.path)}")


def print_access_report(context: Context, email: str | None, phone: str | None, person_id: str | None) -> None:
    with _stitched_view(on_latest_day(context)) as view:
        report = access_report(*_identify(view, Request(email, phone, (person_id,) if person_id else ())))
    if not any(report.values()):
        note("The lake holds nothing of them.")
    print(to_json(report, indent=2, bytes_mode="base64", inf_nan_mode="strings").decode())


def print_trace(context: Context, email: str | None, phone: str | None, subject: str | None, *, as_json: bool) -> None:
    table, _, key = (subject or "").partition(":")
    if key and table in context.project.feeds:
        found = trace_row(context, table, key)
    else:
        index, match = _identify(context, Request(email, phone, (subject,) if subject else ()))
        if not match.people:
            raise DataError("they have been erased" if match.is_done else "nobody matches")
        found = trace_person(index, match)
    if as_json:
        sent = [asdict(each) for each in found.sent]
        report = {"people": found.people, "files": found.origins.to_dicts(), "tables": found.derived, "exports": sent}
        print(json.dumps(report, default=str, indent=2))
    else:
        _show_trace(found)


def _show_trace(found: Trace) -> None:
    for person in found.people:
        print(f"Person {person}\n")
    print_frame(found.origins)
    if found.derived:
        print("\nMade from those: " + ", ".join(f"{name} ({rows:,})" for name, rows in found.derived.items()))
    if not found.sent:
        print("\nNo export has held it.")
        return
    print()
    rows = [
        (to.export, to.table, f"{to.destination} ({to.address})", to.when if to.is_certain else to.when + _DOUBT)
        for to in found.sent
    ]
    print_frame(pl.DataFrame(rows, ["export", "table", "destination", "days"], orient="row"))


@contextmanager
def _stitched_view(context: Context) -> Iterator[Context]:
    """For commands that must change nothing: the lake or, if it has records to stitch, a copy where they are."""
    if not is_behind(context):
        yield context
        return
    with copy_of_lake(context) as copy:
        warn(*catch_up(copy))
        yield copy


def _identify(context: Context, request: Request) -> tuple[IdentifierIndex, Match]:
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
