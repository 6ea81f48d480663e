"""`seamline status`: the Today page in a terminal."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from seamline_cli.common import ProjectFolder, day_option, note, open_project

app = typer.Typer()


@app.command()
def status(
    day: Annotated[
        datetime | None,
        day_option("By default, the last that is due or has begun."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
    folder: ProjectFolder = Path(),
) -> None:
    """Show a day's problems, feeds and exports, and the time left to its deadline. Exits 1 if it has a problem."""
    from pydantic import TypeAdapter

    from seamline.status.day import DayStatus, find_lake, read_day
    from seamline_cli.status_view import print_day

    context = open_project(folder)
    if not (lake := find_lake(context)):
        note(f"There is no lake at {context.project.lake} yet. The first `seamline run` makes it.")
    found = read_day(context, lake, day.date() if day else None, datetime.now(UTC))
    if as_json:
        typer.echo(TypeAdapter(DayStatus).dump_json(found, indent=2))
    else:
        print_day(found)
    if found.problems:
        raise typer.Exit(1)
