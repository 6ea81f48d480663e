"""`seamline up`."""

from pathlib import Path
from typing import Annotated

import typer

from seamline_cli.common import ProjectFolder

app = typer.Typer()


@app.command()
def up(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8080,
    folder: ProjectFolder = Path(),
) -> None:
    """Run Airflow and its UI for the project, on this machine only, until stopped. Prints its address and login."""
    from seamline_cli.up.serve import serve_project

    serve_project(folder, port)
