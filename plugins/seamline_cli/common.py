"""What the commands share."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from datetime import date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from seamline.errors import ConfigError
from seamline_cli.terminal import defused

if TYPE_CHECKING:
    from seamline.connections import Connections
    from seamline.context import Context

PROJECT_VARIABLE = "SEAMLINE_PROJECT"

ProjectFolder = Annotated[
    Path, typer.Option("--project", envvar=PROJECT_VARIABLE, metavar="DIR", help="The project's folder.")
]
"""The `--project` option. A command gives it the default `Path()`."""
Email = Annotated[str | None, typer.Option(metavar="ADDRESS", help="The person's email, in any spelling.")]
Phone = Annotated[str | None, typer.Option(metavar="NUMBER", help="The person's phone number, in any format.")]
Approvals = Annotated[
    list[str] | None, typer.Option("--approve", metavar="EXPORT", help="Approve an export that needs it; repeatable.")
]


def day_option(description: str, *names: str) -> Any:
    return typer.Option(*names, parser=_day, metavar="YYYY-MM-DD", help=description)


def _day(text: str) -> datetime:
    try:
        return datetime.combine(date.fromisoformat(text), time())
    except ValueError:
        raise typer.BadParameter(f"`{text}` is not a day. Write it year first, like 2025-03-31.") from None


def note(message: str) -> None:
    """Print progress, a warning or an error. These go to stderr; only results go to stdout."""
    print(defused(message), file=sys.stderr, flush=True)


def warn(*warnings: str) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


def known(kind: str, names: Collection[str] | None, choices: Collection[str]) -> tuple[str, ...]:
    """The names, if the project has them all."""
    from seamline.config.base import suggest

    for name in names or ():
        if name not in choices:
            raise ConfigError(f"there is no {kind} named `{name}`", suggest(name, choices))
    return tuple(names or ())


def open_project(folder: Path, day: date | None = None) -> Context:
    """The project in `folder`, for `day` or else for today."""
    from seamline.config.loader import load_project
    from seamline.context import Context

    project = load_project(folder)
    return Context(project, connections_of(folder), day or project.today())


def connections_of(folder: Path) -> Connections:
    """Airflow's connections. Unless the shell names another Airflow, they include those of `seamline up`."""
    from seamline_airflow.connections import AirflowConnections
    from seamline_cli.up.home import Home

    home = Home(folder.resolve())
    if home.database.exists() and not home.location_variables().keys() & os.environ.keys():
        os.environ.update(home.location_variables())
    return AirflowConnections()
