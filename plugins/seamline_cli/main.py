"""Gathers the commands, and turns failures into a message and an exit code."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from seamline.errors import SeamlineError
from seamline.outages import explaining_outages
from seamline_cli.commands import (
    courier,
    demo,
    draft,
    export,
    forget,
    identity,
    keys,
    lake,
    project,
    read,
    run,
    secret,
    serve,
    sql,
    status,
    tokens,
    trace,
    up,
)
from seamline_cli.common import PROJECT_VARIABLE, note
from seamline_cli.startup import tune_process
from seamline_cli.terminal import guarding_stdout

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (
    demo,
    project,
    run,
    status,
    lake,
    trace,
    up,
    courier,
    read,
    draft,
    sql,
    identity,
    forget,
    export,
    serve,
    tokens,
    keys,
    secret,
):
    app.add_typer(module.app)


@app.callback()
def _options(
    folder: Annotated[Path | None, typer.Option("--project", metavar="DIR", help="The project's folder.")] = None,
    debug: Annotated[bool, typer.Option("--debug", help="Show the traceback of a failure.")] = False,
) -> None:
    """Seamline turns nightly file drops into one table of people, and sends audiences on."""
    if folder:
        os.environ[PROJECT_VARIABLE] = str(folder)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    tune_process()
    try:
        with explaining_outages(), guarding_stdout():
            app([argument for argument in arguments if argument != "--debug"], prog_name="seamline")
    except Exception as error:
        if "--debug" in arguments:
            raise
        if isinstance(error, SeamlineError):
            note(f"error: {error}")
            sys.exit(error.exit_code)
        # A library's own message may quote customer data.
        note(f"error: Seamline failed unexpectedly ({type(error).__name__}). Run again with --debug to see where.")
        sys.exit(1)
