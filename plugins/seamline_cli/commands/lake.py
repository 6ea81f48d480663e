"""Commands that query the lake, change what has loaded, or tidy it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seamline_cli.common import (
    Form,
    ProjectFolder,
    confirmed,
    connections_of,
    day_option,
    known,
    note,
    open_project,
    open_to_change,
    warn,
)

if TYPE_CHECKING:
    from seamline.context import Context
    from seamline.load.undo import Wanted

File = Annotated[str, typer.Argument(help="Its path under the courier, its name, or a folder of files.")]
Day = Annotated[date | None, day_option("If it came on several days.")]
OneFeed = Annotated[str | None, typer.Option(help="By default, every feed that loaded it.")]
Number = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="If it came several times on its day; by default, the last done.")
]
_NEXT = "The next run rebuilds the people, tables and exports that depend on it."


def undo(
    file: File,
    day: Day = None,
    feed: OneFeed = None,
    delivery: Number = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change.")] = False,
    folder: ProjectFolder = Path(),
) -> None:
    """Take a bad file out of its table, and restore the rows that it overwrote."""
    from seamline.load.undo import undo as take_out

    context = open_project(folder) if dry_run else open_to_change(folder)
    _say(context, take_out(context, _wanted(context, file, day, feed, delivery), dry_run=dry_run))
    note("This was a dry run: nothing changed." if dry_run else f"{_NEXT} `seamline redo` puts the file back.")


def redo(
    file: File, day: Day = None, feed: OneFeed = None, delivery: Number = None, folder: ProjectFolder = Path()
) -> None:
    """Put back a file that was undone."""
    from seamline.load.undo import redo as put_back

    context = open_to_change(folder)
    _say(context, put_back(context, _wanted(context, file, day, feed, delivery)))
    note(_NEXT)


def _say(context: Context, lines: Iterator[str]) -> None:
    from seamline.privacy.messages import redacting_failures, without_erased

    with redacting_failures(context):
        for line in lines:
            typer.echo(without_erased(context.project, context.lake, [line])[0])


def reload(
    feed: str,
    rejected: Annotated[bool, typer.Option("--rejected", help="Only the files that have rejected rows.")] = False,
    folder: ProjectFolder = Path(),
) -> None:
    """Read a feed's landed files again, after a change to its columns, key or settings."""
    from seamline.load.undo import reload as reload_feed
    from seamline.privacy.messages import redacting_failures

    context = open_to_change(folder)
    known("feed", [feed], context.project.feeds)
    with redacting_failures(context):
        outcome = reload_feed(context, feed, only_rejected=rejected)
    typer.echo(f"load {feed}: {outcome.summary}")
    warn(*outcome.warnings)


def maintain(folder: ProjectFolder = Path()) -> None:
    """Fold history older than `retention`, join small files, and delete versions older than `old_versions`."""
    from seamline.runner.maintenance import maintain as maintain_lake

    typer.echo(maintain_lake(open_project(folder)).summary)


def rename(old: str, new: str, folder: ProjectFolder = Path()) -> None:
    """Rename a feed or an export, in the project's files and in the lake, with all its history."""
    from seamline.runner.rename import rename as rename_in_project

    for line in rename_in_project(folder.resolve(), connections_of(folder), old, new):
        typer.echo(line)


def prune(
    yes: Annotated[bool, typer.Option("--yes", help="Delete without asking.")] = False, folder: ProjectFolder = Path()
) -> None:
    """Delete what the lake holds for feeds, tables, streams and exports that the project no longer has."""
    from seamline.runner.maintenance import leftovers

    context = open_project(folder)
    if not (found := leftovers(context)):
        typer.echo("The lake holds nothing that the project has dropped.")
        return
    for leftover in found:
        typer.echo(f"{leftover.what}: {leftover.size(context.lake.store) / 1e6:,.1f} MB")
    if not (yes or confirmed("Delete these for good?")):
        note("Nothing was deleted. Add --yes to delete these for good.")
        return
    for leftover in found:
        leftover.delete(context.lake.store)
    note("Deleted.")


def _wanted(context: Context, file: str, day: date | None, feed: str | None, delivery: int | None) -> Wanted:
    from seamline.load.undo import Wanted

    if feed:
        known("feed", [feed], context.project.feeds)
    return Wanted(file, day, feed, delivery)


def sql(
    query: Annotated[str, typer.Argument(help="A SELECT, SHOW TABLES or DESCRIBE NAME; - reads it from stdin.")],
    form: Form = "table",
    day: Annotated[date | None, day_option("What current_date() gives. By default, today.")] = None,
    folder: ProjectFolder = Path(),
) -> None:
    """Run a Spark SQL query over the lake, and print its rows."""
    import polars as pl

    from seamline.engine import open_engine
    from seamline.sql.lineage import Lineage
    from seamline.sql.query import Query
    from seamline.sql.snapshot import Snapshot
    from seamline_cli.printing import print_frame, print_rows

    context = open_project(folder, day)
    text = (sys.stdin.read() if query == "-" else query).removeprefix("\ufeff")
    snapshot = Snapshot(context.lake, Lineage(context.project))
    if re.fullmatch(r"\s*show\s+tables[\s;]*", text, re.IGNORECASE):
        names = sorted(snapshot.lineage.names.values())
        made = [(name, snapshot[name].rows) for name in names if snapshot[name].exists]
        print_frame(pl.DataFrame(made, {"table": pl.String, "rows": pl.Int64}, orient="row"), form)
        return

    from seamline.sql.engines import open_session

    with open_engine(context) as engine, closing(open_session(snapshot, context.now, engine)) as session:
        if asked := re.fullmatch(r"\s*desc(?:ribe)?(?:\s+table)?\s+(`?\w+`?)[\s;]*", text, re.IGNORECASE):
            types = session.describe(asked[1])
            print_frame(pl.DataFrame({"column": list(types), "type": list(types.values())}), form)
        else:
            print_rows(*session.run(Query(text)), form)
