"""`seamline courier`: what the couriers are, and what their pulls have done."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from seamline_cli.common import ProjectFolder, known, open_project

if TYPE_CHECKING:
    from seamline.sources.pull.history import PullRecord

app = typer.Typer()
couriers = typer.Typer(no_args_is_help=True)
app.add_typer(couriers, name="courier", help="List couriers, and show the history of their pulls.")


@couriers.command(name="list")
def list_couriers(folder: ProjectFolder = Path()) -> None:
    """Each courier's kind, description and owners."""
    for name, courier in open_project(folder).project.couriers.items():
        owners = f"Owners: {', '.join(courier.owners)}" if courier.owners else ""
        typer.echo("  ".join(filter(None, (f"{name} ({courier.kind})", courier.description, owners))))


@couriers.command()
def history(
    name: Annotated[str | None, typer.Argument(help="An API or database courier; by default, all of them.")] = None,
    form: Annotated[Literal["text", "jsonl"], typer.Option("--format", help="How to print.")] = "text",
    folder: ProjectFolder = Path(),
) -> None:
    """Each pull's requests, bytes, seconds and estimated cost, and how the courier's definition changed."""
    from seamline.sources.pull.history import read_records

    context = open_project(folder)
    pulling = [each for each, courier in context.project.couriers.items() if courier.is_pulled]
    for courier in known("API or database courier", [name], pulling) if name else pulling:
        records = read_records(context.lake, courier)
        as_json = (json.dumps({"courier": courier, **asdict(record)}, default=str) for record in records)
        for line in as_json if form == "jsonl" else _describe(courier, records):
            typer.echo(line)


def _describe(courier: str, records: Sequence[PullRecord]) -> Iterator[str]:
    from seamline.context import counted
    from seamline.sources.pull.history import with_changes

    if not records:
        yield f"{courier}: no pulls yet"
    for record, version, changes in with_changes(records):
        if changes:
            yield f"{courier}, definition {version}"
            yield from (f"  {change}" for change in changes)
        failure = f"  failed: {record.error}" if record.error else ""
        yield (
            f"  {record.started:%Y-%m-%d %H:%M:%S} UTC  day {record.day}  {record.feed or '(raw)'}  "
            f"{counted(record.requests, 'request')}  {counted(record.bytes, 'byte')}  {counted(record.rows, 'row')}  "
            f"{record.seconds:,.1f} s  {record.cost:,.4f} {record.currency}{failure}"
        )
