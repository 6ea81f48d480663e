"""`seamline resend`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from seamline.errors import ConfigError
from seamline_cli.common import ProjectFolder, note, open_project

app = typer.Typer()


@app.command()
def resend(
    export: str,
    day: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="By default, today.")
    ] = None,
    folder: ProjectFolder = Path(),
) -> None:
    """Deliver an export again though nothing has changed, from its tables as they are now."""
    from seamline.config.base import suggest
    from seamline.export import step

    context = open_project(folder, day.date() if day else None)
    if export not in context.project.exports:
        raise ConfigError(f"there is no export named `{export}`", suggest(export, context.project.exports))
    outcome = step.resend(context, export)
    typer.echo(f"export {export}: {outcome.summary}")
    for warning in outcome.warnings:
        note(f"warning: {warning}")
