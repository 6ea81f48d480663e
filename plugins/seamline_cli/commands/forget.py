"""`seamline forget`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seamline.errors import ConfigError, DataError
from seamline_cli.common import Email, Phone, ProjectFolder, note, open_project, warn

if TYPE_CHECKING:
    from seamline.context import Context
    from seamline.privacy.erase.erasure import ErasureResult
    from seamline.privacy.preview import Preview, Receipt
    from seamline.privacy.requests import Match, Request

app = typer.Typer()


@app.command()
def forget(
    email: Email = None,
    phone: Phone = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="A person id, or TABLE:KEY. It can be repeated.")
    ] = None,
    request: Annotated[
        str | None, typer.Option(metavar="KEY", help="Close this row of the feed of requests as well.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking. There is no way back.")] = False,
    folder: ProjectFolder = Path(),
) -> None:
    """Show what the lake holds of a person, then erase it for good and keep them from loading again."""
    from seamline.privacy.erase.erasure import erase, finish
    from seamline.privacy.erase.rebuilding import catch_up, on_latest_day
    from seamline.privacy.requests import Request
    from seamline_cli.subjects import stitched_view

    context = on_latest_day(open_project(folder))
    earlier, asked = finish(context), Request(email, phone, tuple(ids or ()))
    if asked == Request() and request is None:
        if not (earlier.receipts or earlier.obstacles):
            raise ConfigError("say whom to erase", "Give --email, --phone or --id.")
        return _report(context, earlier)
    _check_request(context, request)
    if not yes:
        with stitched_view(context) as view:
            if not _show(view, asked, request):
                return _report(context, earlier)
        if not (sys.stdin.isatty() and typer.confirm("Erase this for good?", err=True)):
            return note("Nothing was erased. To erase, add --yes.")
    warn(*catch_up(context))
    found = _show(context, asked, request, quietly=not yes)
    return _report(context, erase(context, found) if found else earlier)


def _show(context: Context, asked: Request, request: str | None, *, quietly: bool = False) -> Preview | None:
    """None if there is nothing to do."""
    import polars as pl

    from seamline.privacy.index import IdentifierIndex
    from seamline.privacy.preview import preview
    from seamline.privacy.requests import Match, Request
    from seamline_cli.subjects import identify

    index, match = (IdentifierIndex(context), Match()) if asked == Request() else identify(context, asked)
    if match.is_done and request is None:
        typer.echo("They have been erased already.")
        return None
    found = preview(index, [match], None if request is None else pl.Series([request]))
    if not quietly:
        typer.echo("\n".join(_preview_lines(found.receipt, match)))
    return found


def _check_request(context: Context, key: str | None) -> None:
    from seamline.privacy.requests import waiting_requests

    if key is not None and key not in {each.key for each in waiting_requests(context)}:
        raise ConfigError(
            "no request with that key is waiting", "Look it up in the feed that `privacy.requests` names."
        )


def _preview_lines(receipt: Receipt, match: Match) -> Iterator[str]:
    from seamline.context import counted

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
        doubt = "" if each.is_certain else " (perhaps: its rows cannot be traced)"
        yield f"  {each.destination} ({each.address}) by `{each.export}` on {each.days}{doubt}; {action}"


def _report(context: Context, result: ErasureResult) -> None:
    from seamline.context import counted

    if result.obstacles:
        for obstacle in result.obstacles:
            note(f"  {obstacle}")
        remedy = "Put that right. The next run then finishes it, and so does `seamline forget` with no options."
        raise DataError("the erasure is recorded, but could not be finished", remedy)
    for receipt in result.receipts:
        warn(*receipt.warnings)
        files = counted(receipt.files_deleted, "landed file")
        typer.echo(f"Erased, and {files} deleted. The receipt is {context.lake.store.uri(receipt.path)}")
