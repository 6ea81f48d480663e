"""Commands that look into, or redo, a project's stitch."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from seamline.errors import ConfigError, DataError
from seamline_cli.common import Email, Phone, ProjectFolder, note, open_project, warn

if TYPE_CHECKING:
    from seamline.context import Context, Outcome

app = typer.Typer()

Form = Annotated[Literal["table", "csv", "jsonl"], typer.Option("--format", help="How to print rows.")]
Record = Annotated[str, typer.Argument(metavar="TABLE:KEY", help="A record, like customers:1042.")]


@app.command()
def explain(first: Record, second: Record, folder: ProjectFolder = Path()) -> None:
    """Show, field by field, why two records are one person or why they are not."""
    from seamline.stitch.report.explain import explain as explain_rows
    from seamline.stitch.report.lookup import Stitched
    from seamline_cli.printing import print_frame

    stitched = Stitched(open_project(folder))
    explanation = explain_rows(stitched, stitched.row_of(first), stitched.row_of(second))
    print(explanation.verdict, end="\n\n")
    print_frame(explanation.fields)
    print(f"\n{explanation.odds}")


@app.command()
def person(
    person_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A person id, current or retired.")] = None,
    email: Email = None,
    phone: Phone = None,
    export: Annotated[
        bool, typer.Option("--export", help="Print all that the lake holds of them as JSON, for an access request.")
    ] = False,
    form: Form = "table",
    folder: ProjectFolder = Path(),
) -> None:
    """Find someone by id, email or phone, and print their records."""
    from seamline.stitch.report.lookup import Stitched
    from seamline_cli.printing import print_frame

    if [person_id, email, phone].count(None) != 2:
        raise ConfigError("say who to look for", "Give one of an id, --email and --phone.")
    if export:
        _export_person(open_project(folder), person_id, email, phone)
        return
    stitched = Stitched(open_project(folder))
    if person_id is None:
        people = stitched.holders_of("email", email) if email else stitched.holders_of("phone", phone or "")
    elif current := stitched.current_id(person_id):
        people = [current]
        if current != person_id:
            note(f"{person_id} was merged into {current}.")
    else:
        people = []
    if not people:
        raise DataError("nobody matches", "An id ends with its last record, and a blocklisted value belongs to nobody.")
    print_frame(stitched.source_rows(people), form)


def _export_person(context: Context, person_id: str | None, email: str | None, phone: str | None) -> None:
    from pydantic_core import to_json

    from seamline.privacy.access import access_report
    from seamline.privacy.erase.rebuilding import on_latest_day
    from seamline.privacy.requests import Request
    from seamline_cli.subjects import identify, stitched_view

    with stitched_view(on_latest_day(context)) as view:
        report = access_report(*identify(view, Request(email, phone, (person_id,) if person_id else ())))
    if not any(report.values()):
        note("The lake holds nothing of them.")
    print(to_json(report, indent=2, bytes_mode="base64", inf_nan_mode="strings").decode())


@app.command()
def quality(
    as_json: Annotated[bool, typer.Option("--json", help="Print the stored report as it is.")] = False,
    folder: ProjectFolder = Path(),
) -> None:
    """Print the last stitch's quality report."""
    import polars as pl

    from seamline.stitch.report.lookup import published_identities
    from seamline.stitch.state import read_quality
    from seamline_cli.printing import print_frame

    report = read_quality(published_identities(open_project(folder).lake))
    if as_json:
        print(json.dumps(report, indent=2))
        return
    for title, rows in report.items():
        if rows:
            print(title.replace("_", " ").capitalize())
            print_frame(pl.DataFrame(rows))
            print()


@app.command()
def refit(folder: ProjectFolder = Path()) -> None:
    """Fit Stitch's model to the tables as they are now, and stitch every record again."""
    from seamline.stitch.step import stitch

    _report(stitch(open_project(folder), refit=True))


@app.command()
def seed_ids(
    file: Annotated[Path, typer.Argument(exists=True, help="The old system's export: a row for each record.")],
    key: Annotated[str, typer.Option(metavar="COLUMN", help="The record's key.")] = "record_key",
    person_id: Annotated[str, typer.Option("--id", metavar="COLUMN", help="The id to keep.")] = "person_id",
    table_column: Annotated[str, typer.Option(metavar="COLUMN", help="The record's table.")] = "source_table",
    table: Annotated[str | None, typer.Option(metavar="NAME", help="The table of every record, instead.")] = None,
    form: Form = "table",
    folder: ProjectFolder = Path(),
) -> None:
    """Stitch the loaded tables, keeping another system's ids, and print where the two merge or split differently."""
    from seamline.stitch.ids.seeding import differences, read_seed
    from seamline.stitch.state import IDENTITIES
    from seamline.stitch.step import stitch
    from seamline_cli.printing import print_frame

    context = open_project(folder)
    seed = read_seed(file, table or table_column, key, person_id, table_is_column=not table)
    _report(stitch(context, seed=seed))
    print_frame(differences(seed, context.lake.table(IDENTITIES).scan().collect()), form)


def _report(outcome: Outcome) -> None:
    warn(*outcome.warnings)
    note(f"{outcome.summary}. The customer 360 and the exports follow at the next `seamline run`.")
