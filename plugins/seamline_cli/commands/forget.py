"""`seamline forget`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seamline.errors import ConfigError, DataError
from seamline_cli.common import ProjectFolder, note, open_project

if TYPE_CHECKING:
    from seamline.context import Context
    from seamline.privacy.erasure import Result
    from seamline.privacy.matching import Match, Request
    from seamline.privacy.receipts import Receipt
    from seamline.privacy.register import Register

app = typer.Typer()
_PEOPLE_LISTED = 20


@app.command()
def forget(
    email: Annotated[str | None, typer.Option(metavar="ADDRESS")] = None,
    phone: Annotated[str | None, typer.Option(metavar="NUMBER")] = None,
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
    import polars as pl

    from seamline.privacy.erasure import erase, finish
    from seamline.privacy.matching import Match, Request
    from seamline.privacy.preview import preview
    from seamline.privacy.rebuilding import on_latest_day
    from seamline.privacy.register import Register

    context = on_latest_day(open_project(folder))
    earlier, asked = finish(context), Request(email, phone, tuple(ids or ()))
    if asked == Request() and request is None:
        if not (earlier.receipts or earlier.obstacles):
            raise ConfigError("say whom to erase", "Give --email, --phone or --id.")
        return _report(context, earlier)
    _check_request(context, request)
    register, match = (Register(context), Match()) if asked == Request() else identify(context, asked)
    if match.is_done and request is None:
        typer.echo("They have been erased already.")
        return _report(context, earlier)

    found = preview(register, [match], None if request is None else pl.Series([request]))
    typer.echo("\n".join(_preview_lines(found.receipt, match)))
    if not yes and not (sys.stdin.isatty() and typer.confirm("Erase this for good?", err=True)):
        return note("Nothing was erased. To erase, add --yes.")
    return _report(context, erase(context, found))


def identify(context: Context, request: Request, *, stitch_first: bool = True) -> tuple[Register, Match]:
    """The one person that a request means, if any. If it may mean several, they are listed and it is refused."""
    from seamline.lake.erasures import Suppression
    from seamline.privacy.matching import match_requests
    from seamline.privacy.rebuilding import catch_up
    from seamline.privacy.register import Register

    for warning in catch_up(context) if stitch_first else ():
        note(f"warning: {warning}")
    register = Register(context)
    (match,) = match_requests(register, Suppression.of(context.lake), [request])
    if not match.doubt:
        return register, match
    for person in match.people[:_PEOPLE_LISTED]:
        note(f"  {person}")
    remedy = "Look at each with `seamline person ID`, and give the id of the one who asked." * bool(match.people)
    raise DataError(f"{match.doubt}, so nothing was done", remedy or "Check what you gave, or give the person's id.")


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


def _report(context: Context, result: Result) -> None:
    from seamline.context import counted

    if result.obstacles:
        for obstacle in result.obstacles:
            note(f"  {obstacle}")
        remedy = "Put that right. The next run then finishes it, and so does `seamline forget` with no options."
        raise DataError("the erasure is recorded, but could not be finished", remedy)
    for receipt in result.receipts:
        for warning in receipt.warnings:
            note(f"warning: {warning}")
        files = counted(receipt.files_deleted, "landed file")
        typer.echo(f"Erased, and {files} deleted. The receipt is {context.lake.store.uri(receipt.path)}")
