"""`seamline draft`: a feed proposed from a sample file."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from seamline.errors import ConfigError, SeamlineError
from seamline_cli.commands.read import open_rows
from seamline_cli.common import ProjectFolder

app = typer.Typer()


@app.command()
def draft(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A sample of the feed's files.")],
    name: Annotated[str | None, typer.Option(help="The feed's name. By default, from the file's.")] = None,
    courier: Annotated[
        str | None, typer.Option(metavar="NAME", help="The courier that brings the files. By default, the first.")
    ] = None,
    read: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A `read` setting, like encoding=cp1252.")
    ] = None,
    folder: ProjectFolder = Path(),
) -> None:
    """Print a feed for seamline.yaml, with types, a key and tags proposed from a file's first rows."""
    from pydantic import ValidationError

    from seamline.config.reading import Reading
    from seamline.load.draft import draft_feed, take_sample
    from seamline.load.parse.files import located

    try:
        reading = Reading.model_validate(dict(map(_setting, read or ())))
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f" {key}" for key in problem["loc"][:1])
        raise ConfigError(f"--read{where}: {problem['msg'].removeprefix('Value error, ')}") from None
    try:
        with located("parse", str(file)), open_rows(file, reading, (), None, folder) as rows:
            columns = take_sample(rows)
    except SeamlineError as error:
        error.remedy = re.sub(r"`read\.(\w+)`", r"`--read \1=…`", error.remedy)
        raise
    courier = courier or _first_courier(folder)
    settings = reading.model_dump(mode="json", exclude_unset=True)
    print(draft_feed(columns, file.name, name, courier, settings, datetime.now(UTC).date()), end="")


def _first_courier(folder: Path) -> str:
    from seamline.config.loader import load_project

    try:
        return next(iter(load_project(folder).couriers), "drops")
    except ConfigError:  # A draft needs no project, and is often wanted for one that is half written.
        return "drops"


def _setting(option: str) -> tuple[str, Any]:
    key, _, value = option.partition("=")
    if key == "widths":
        return key, dict(each.rpartition("=")[::2] for each in value.split(","))
    return key, value.split(",") if key in ("names", "members") else value
