"""Commands that check a lake, mend it, or say which lake is the project's."""

from pathlib import Path

import typer

from seamline.errors import ConfigError, DataError
from seamline_cli.common import ProjectFolder, note, open_project


def verify(folder: ProjectFolder = Path()) -> None:
    """Read the whole lake and say what is wrong with it, changing nothing. Exits 1 if anything is."""
    from seamline.context import counted
    from seamline.lake import Lake
    from seamline.runner.verify import problems

    context, count = open_project(folder), 0
    if not Lake.exists(context.project, context.connections):
        raise DataError("there is no lake here", "The first `seamline run` makes it.", file=str(context.project.lake))
    try:
        for problem in problems(context):
            typer.echo(str(problem))
            count += 1
    except (ConfigError, DataError) as error:
        typer.echo(str(error))
        count += 1
    if count:
        note(f"The lake has {counted(count, 'problem')}.")
        raise typer.Exit(1)
    typer.echo(f"The lake is whole ({counted(len(context.lake.table_names()), 'table')}).")


def repair(folder: ProjectFolder = Path()) -> None:
    """Put damaged tables back as Seamline last published them, and take back other tools' changes to their rows."""
    from seamline.privacy.erase.rebuilding import on_latest_day
    from seamline.runner.repair import repair as repair_lake
    from seamline.runner.steps import function_of

    rebuilt, left = repair_lake(on_latest_day(open_project(folder)), function_of)
    if rebuilt or not left:
        typer.echo("\n".join(rebuilt) or "The lake needs no repair.")
    for error in left:
        note(f"error: {error}")
    if left:
        raise typer.Exit(1)


def new_lake(folder: ProjectFolder = Path()) -> None:
    """Start an empty lake for a project that has had one. It knows no earlier person id, opt-out or erasure."""
    from seamline.lake import Lake

    context = open_project(folder)
    Lake.make(context.project, context.connections)
    typer.echo(f"Made an empty lake at {context.project.lake}.")
    note("It knows no earlier person id, opt-out or erasure, and nothing of what recipients were sent.")


def adopt_lake(folder: ProjectFolder = Path()) -> None:
    """Make the lake that `lake` names this project's own, as after renaming the project."""
    from seamline.lake import Lake

    context = open_project(folder)
    Lake.adopt(context.project, context.connections)
    typer.echo(f"The lake at {context.project.lake} now belongs to `{context.project.name}`.")
