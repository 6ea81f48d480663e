"""Gathers the commands, and turns failures into a message and an exit code."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from seamline.errors import SeamlineError, explaining_outages
from seamline_cli.common import PROJECT_VARIABLE, note
from seamline_cli.startup import configure_libraries
from seamline_cli.terminal import guarding_stdout

COMMAND_MODULES = (
    "project",
    "run",
    "lake",
    "trace",
    "up",
    "courier",
    "read",
    "sql",
    "identity",
    "forget",
    "export",
    "serve",
    "keys",
    "secret",
)
"""The modules in `commands`, in the order of the help."""


def make_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_options)
    for module in COMMAND_MODULES:
        app.add_typer(import_module(f"seamline_cli.commands.{module}").app)
    return app


def _options(
    folder: Annotated[Path | None, typer.Option("--project", metavar="DIR", help="The project's folder.")] = None,
    debug: Annotated[bool, typer.Option("--debug", help="Show the traceback of a failure.")] = False,
) -> None:
    """Seamline turns nightly file drops into one table of people, and sends audiences on."""
    if folder:
        os.environ[PROJECT_VARIABLE] = str(folder)


def main(arguments: Sequence[str] | None = None) -> None:
    configure_libraries()
    if arguments is None:
        arguments = sys.argv[1:]
    words = [argument for argument in arguments if argument != "--debug"]
    try:
        with explaining_outages(), guarding_stdout():
            make_app()(words, prog_name="seamline")
    except Exception as error:
        if "--debug" in arguments:
            raise
        if isinstance(error, SeamlineError):
            note(f"error: {error}")
            sys.exit(error.exit_code)
        # A library's own message may quote customer data.
        note(f"error: Seamline failed unexpectedly ({type(error).__name__}). Run again with --debug to see where.")
        sys.exit(1)
