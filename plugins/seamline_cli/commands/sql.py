"""`seamline sql`: Spark SQL over the lake."""

import re
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from seamline_cli.common import ProjectFolder, day_option, open_project

app = typer.Typer()


@app.command(context_settings={"ignore_unknown_options": True})  # A query may start with a `--` comment.
def sql(
    query: Annotated[str, typer.Argument(help="A SELECT, SHOW TABLES or DESCRIBE NAME; - reads it from stdin.")],
    form: Annotated[Literal["table", "csv", "jsonl"], typer.Option("--format", help="How to print rows.")] = "table",
    day: Annotated[datetime | None, day_option("What current_date() gives. By default, today.")] = None,
    folder: ProjectFolder = Path(),
) -> None:
    """Run a Spark SQL query over the lake, and print its rows."""
    import polars as pl

    from seamline.engine import open_engine
    from seamline.sql.lineage import Lineage
    from seamline.sql.query import Query
    from seamline.sql.snapshot import Snapshot
    from seamline_cli.printing import print_frame, print_rows

    context = open_project(folder, day.date() if day else None)
    text = (sys.stdin.read() if query == "-" else query).removeprefix("\ufeff")
    snapshot = Snapshot(context.lake, Lineage(context.project))
    if re.fullmatch(r"\s*show\s+tables[\s;]*", text, re.IGNORECASE):
        made = [
            (name, snapshot[name].rows) for name in sorted(snapshot.lineage.names.values()) if snapshot[name].exists
        ]
        print_frame(pl.DataFrame(made, {"table": pl.String, "rows": pl.Int64}, orient="row"), form)
        return

    from seamline.sql.engines import open_session

    with open_engine(context) as engine, closing(open_session(snapshot, context.now, engine)) as session:
        if asked := re.fullmatch(r"\s*desc(?:ribe)?(?:\s+table)?\s+(`?\w+`?)[\s;]*", text, re.IGNORECASE):
            types = session.describe(asked[1])
            print_frame(pl.DataFrame({"column": list(types), "type": list(types.values())}), form)
        else:
            print_rows(*session.run(Query(text)), form)
