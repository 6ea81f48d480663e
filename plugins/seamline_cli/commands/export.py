"""`seamline resend`."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from seamline_cli.common import Approvals, ProjectFolder, day_option, known, open_project, warn

app = typer.Typer()


@app.command()
def resend(
    export: str,
    day: Annotated[datetime | None, day_option("By default, today.")] = None,
    approve: Approvals = None,
    folder: ProjectFolder = Path(),
) -> None:
    """Deliver an export again though nothing has changed, from its tables as they are now."""
    from seamline.export import step

    context = open_project(folder, day.date() if day else None)
    known("export", [export], context.project.exports)
    outcome = step.resend(replace(context, approved=known("export", approve, context.project.exports)), export)
    typer.echo(f"export {export}: {outcome.summary}")
    warn(*outcome.warnings)
