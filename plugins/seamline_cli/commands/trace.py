"""`seamline trace`."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seamline.errors import ConfigError, DataError
from seamline_cli.common import Email, Phone, ProjectFolder, open_project

if TYPE_CHECKING:
    from seamline.privacy.trace import Trace

app = typer.Typer()


@app.command()
def trace(
    subject: Annotated[
        str | None, typer.Argument(metavar="[ID|TABLE:KEY]", help="A person id, or a row of a feed.")
    ] = None,
    email: Email = None,
    phone: Phone = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
    folder: ProjectFolder = Path(),
) -> None:
    """Follow a person or a row back to its files, and on to the exports that held it."""
    from seamline.privacy.requests import Request
    from seamline.privacy.trace import trace_person, trace_row
    from seamline_cli.subjects import identify

    if [subject, email, phone].count(None) != 2:
        raise ConfigError("say what to trace", "Give one of a person id, TABLE:KEY, --email and --phone.")
    context, (table, _, key) = open_project(folder), (subject or "").partition(":")
    if key and table in context.project.feeds:
        found = trace_row(context, table, key)
    else:
        index, match = identify(context, Request(email, phone, (subject,) if subject else ()))
        if not match.people:
            raise DataError("they have been erased" if match.is_done else "nobody matches")
        found = trace_person(index, match)
    if as_json:
        sent = [asdict(each) for each in found.sent]
        report = {"people": found.people, "files": found.origins.to_dicts(), "tables": found.derived, "exports": sent}
        print(json.dumps(report, default=str, indent=2))
    else:
        _show(found)


def _show(found: Trace) -> None:
    import polars as pl

    from seamline_cli.printing import print_frame

    for person in found.people:
        print(f"Person {person}\n")
    print_frame(found.origins)
    if found.derived:
        print("\nMade from those: " + ", ".join(f"{name} ({rows:,})" for name, rows in found.derived.items()))
    if not found.sent:
        print("\nNo export has held it.")
        return
    print()
    doubt = " (perhaps: its rows cannot be traced)"
    rows = [
        (
            each.export,
            each.table,
            f"{each.destination} ({each.address})",
            each.when if each.is_certain else each.when + doubt,
        )
        for each in found.sent
    ]
    print_frame(pl.DataFrame(rows, ["export", "table", "destination", "days"], orient="row"))
