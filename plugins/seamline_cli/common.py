"""What the commands share."""

from __future__ import annotations

import sys
from collections.abc import Collection
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from seamline.errors import ConfigError
from seamline_cli.terminal import defused

if TYPE_CHECKING:
    from seamline.context import Context

PROJECT_VARIABLE = "SEAMLINE_PROJECT"

ProjectFolder = Annotated[
    Path, typer.Option("--project", envvar=PROJECT_VARIABLE, metavar="DIR", help="The project's folder.")
]
"""Give it the default `Path()`."""
Approvals = Annotated[
    list[str] | None, typer.Option("--approve", metavar="EXPORT", help="Approve an export that needs it; repeatable.")
]


def note(message: str) -> None:
    """Progress, warnings and errors go to stderr; only results go to stdout."""
    print(defused(message), file=sys.stderr, flush=True)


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
    from seamline_airflow.connections import AirflowConnections

    project = load_project(folder)
    return Context(project, AirflowConnections(), day or datetime.now(ZoneInfo(project.timezone)).date())
