"""Commands that stitch records into people, look into the result, and trace or erase a person."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seamline.errors import ConfigError, DataError, SeamlineError
from seamline_cli.commands.read import ReadSettings, reading_of
from seamline_cli.common import Email, Form, Phone, ProjectFolder, note, open_project, open_to_change, warn
from seamline_cli.startup import configure_allocators

if TYPE_CHECKING:
    import polars as pl

    from seamline.context import Outcome

_RESULT_COLUMNS = ("person_id", "confidence", "reason")
_MATCH_COLUMNS = ("row", "probability", "joined", "priority")
Record = Annotated[str, typer.Argument(metavar="TABLE:KEY", help="A record, like customers:1042.")]
Theirs = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="A question whose rows are the person's, or `rest`. It can be repeated."),
]
NotTheirs = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="One whose rows are somebody else's, or `rest`. It can be repeated."),
]


def stitch(
    file: Annotated[Path, typer.Argument(exists=True, help="Records, in any format that a feed can read.")],
    key: Annotated[str, typer.Option("--id", metavar="COLUMN", help="The column that identifies a record.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.parquet", help="Where to write each record's person.")
    ] = None,
    possible_matches: Annotated[
        Path | None, typer.Option(metavar="FILE.parquet", help="Where to write the close calls, for review.")
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=TAG", help="What a column means, or `none` to ignore it.")
    ] = None,
    read: ReadSettings = None,
    source: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that says which system a record is from.")
    ] = None,
    truth: Annotated[str | None, typer.Option(metavar="COLUMN", help="Score the result against these labels.")] = None,
    country: Annotated[str, typer.Option(help="For phone numbers, and dates like 03/04/1980.")] = "US",
    threshold: Annotated[float, typer.Option(min=0.1, max=0.999999, help="Higher merges less.")] = 0.5,
) -> None:
    """Find the people in one file. Columns with usual names, such as given_name or First Name, need no --tag."""
    # Once the records are cleaned, polars has no more use for what it frees.
    configure_allocators(keep_ms=400, arrow_too=True)
    from phonenumbers import SUPPORTED_REGIONS

    from seamline.config.sections import Stitch
    from seamline.stitch.files import TRUTH, FileColumns, stitch_file
    from seamline.stitch.report.quality import pairwise_accuracy

    if country.upper() not in SUPPORTED_REGIONS:
        raise ConfigError(f"`{country}` is not a country", "Use its two-letter ISO code, like US, GB or DE.")
    columns = FileColumns(key, [_column_and_tag(each) for each in tag or ()], source, truth)
    outputs = {option: path for option, path in (("--out", out), ("--possible-matches", possible_matches)) if path}
    if not (outputs or truth):
        raise ConfigError("there is nothing to do", "Give --out FILE.parquet, --truth COLUMN or both.")
    _check_outputs(file, outputs, columns.naming)
    try:
        with reading_of(read) as reading:
            settings = Stitch(threshold=threshold)
            result, matches, people, junk, used = stitch_file(file, columns, settings, country.upper(), reading)
    except SeamlineError as error:
        error.locate(stage="stitch", file=str(file))
        raise
    if out:
        _write_parquet(result.drop(TRUTH, strict=False), out)
    if possible_matches:
        _write_parquet(matches(), possible_matches)
    for line in used.splitlines():
        note(line)
    note(f"{len(result):,} records, {people:,} {'person' if people == 1 else 'people'}")
    if junk:
        note("blocklisted: " + ", ".join(f"{count:,} of {name}" for name, count in junk.items()))
    if truth:
        print(pairwise_accuracy(result["person_id"], result[TRUTH]))


def _column_and_tag(option: str) -> tuple[str, str]:
    column, _, tag = option.rpartition("=")
    if not column:
        raise ConfigError(f"--tag {option} names no column", "Write it like --tag first_name=given-name.")
    return column, tag


def _check_outputs(file: Path, outputs: dict[str, Path], naming: list[str]) -> None:
    """`naming` has the file's columns that the outputs repeat."""
    if len(set(naming)) < len(naming):
        raise ConfigError("--source and --id name the same column", "Give --source the column of each record's system.")
    for name in naming:
        if name in _RESULT_COLUMNS or (name in _MATCH_COLUMNS and "--possible-matches" in outputs):
            raise ConfigError(f"`{name}` is the name of a column of the result", "Rename the file's column.")
    for option, out in outputs.items():
        if out.suffix != ".parquet" or not out.parent.is_dir() or out.is_dir():
            raise ConfigError(f"cannot write `{out}`", f"Give {option} a .parquet file in a folder that exists.")
        if out.exists() and out.samefile(file):
            raise ConfigError(f"{option} would overwrite the input", "Name another file.")
    if len({out.resolve() for out in outputs.values()}) < len(outputs):
        raise ConfigError("--out and --possible-matches name the same file", "Name another file.")


def _write_parquet(rows: pl.DataFrame, path: Path) -> None:
    from polars import Categorical, String

    rows.cast({Categorical: String}).write_parquet(path, compression="lz4", statistics=False)


def explain(first: Record, second: Record, folder: ProjectFolder = Path()) -> None:
    """Show, field by field, why two records are one person or why they are not."""
    from seamline.stitch.report.explain import explain as explain_rows
    from seamline.stitch.report.lookup import Stitched
    from seamline_cli.printing import print_frame

    stitched = Stitched(open_project(folder))
    explanation = explain_rows(stitched, stitched.row_of(first, "the first"), stitched.row_of(second, "the second"))
    print(explanation.verdict, end="\n\n")
    print_frame(explanation.fields)
    print(f"\n{explanation.odds}")


def person(
    person_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A person id, current or retired.")] = None,
    email: Email = None,
    phone: Phone = None,
    export: Annotated[
        bool, typer.Option("--export", help="Print all that the lake holds of them as JSON, for an access request.")
    ] = False,
    theirs: Theirs = None,
    not_theirs: NotTheirs = None,
    form: Form = "table",
    folder: ProjectFolder = Path(),
) -> None:
    """Find someone by id, email or phone, and print their records and their consent."""
    from seamline.stitch.report.lookup import Stitched
    from seamline_cli.printing import print_consent, print_frame

    if [person_id, email, phone].count(None) != 2:
        raise ConfigError("say who to look for", "Give one of an id, --email and --phone.")
    if (theirs or not_theirs) and not export:
        raise ConfigError("--theirs and --not-theirs are for an access request", "Add --export.")
    if export:
        from seamline.privacy.requests import Request
        from seamline_cli.privacy import Answers, print_access_report

        asked = Request(email, phone, (person_id,) if person_id else ())
        return print_access_report(open_project(folder), asked, Answers(theirs or [], not_theirs or []))
    stitched = Stitched(open_project(folder))
    people = []
    if person_id is None:
        people = stitched.holders_of("email", email) if email else stitched.holders_of("phone", phone or "")
    elif current := stitched.current_id(person_id):
        people = [current]
        if current != person_id:
            note(f"{person_id} was merged into {current}.")
    if not people:
        raise DataError("nobody matches", "An id ends with its last record, and a blocklisted value belongs to nobody.")
    print_frame(stitched.source_rows(people), form)
    for match in stitched.possible_matches(people):
        chance = f"{match.probability:.0%}; {match.reason}"
        note(f"{match.record} may be the same person as {match.other_record}, of {match.other_person_id} ({chance}).")
    if form == "table":
        print_consent(open_project(folder), people)
    return None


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


def refit(folder: ProjectFolder = Path()) -> None:
    """Fit Stitch's model to the tables as they are now, and stitch every record again."""
    from seamline.stitch.step import stitch

    _report(stitch(open_to_change(folder), refit=True))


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

    context = open_to_change(folder)
    seed = read_seed(file, table or table_column, key, person_id, table_is_column=not table)
    _report(stitch(context, seed=seed))
    print_frame(differences(seed, context.lake.table(IDENTITIES).scan().collect()), form)


def _report(outcome: Outcome) -> None:
    warn(*outcome.warnings)
    note(f"{outcome.summary}. The customer 360 and the exports follow at the next `seamline run`.")


def trace(
    subject: Annotated[
        str | None, typer.Argument(metavar="[ID|TABLE:KEY]", help="A person id, or a row of a feed.")
    ] = None,
    email: Email = None,
    phone: Phone = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
    folder: ProjectFolder = Path(),
) -> None:
    """Follow a person or a row back to its files, and on to the exports that held it."""
    from seamline_cli.privacy import print_trace

    if [subject, email, phone].count(None) != 2:
        raise ConfigError("say what to trace", "Give one of a person id, TABLE:KEY, --email and --phone.")
    print_trace(open_project(folder), email, phone, subject, as_json=as_json)


def forget(
    email: Email = None,
    phone: Phone = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="A person id, or TABLE:KEY. It can be repeated.")
    ] = None,
    request: Annotated[
        str | None, typer.Option(metavar="KEY", help="Close this row of the feed of requests as well.")
    ] = None,
    theirs: Theirs = None,
    not_theirs: NotTheirs = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking. There is no way back.")] = False,
    folder: ProjectFolder = Path(),
) -> None:
    """Show what the lake holds of a person, then erase it for good and keep them from loading again."""
    from seamline.privacy.requests import Request
    from seamline_cli.privacy import Answers, forget_person

    asked, answers = Request(email, phone, tuple(ids or ())), Answers(theirs or [], not_theirs or [])
    forget_person(open_to_change(folder, dropped_too=True), asked, request, answers, yes=yes)


def decide(
    theirs: Theirs = None,
    not_theirs: NotTheirs = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking. There is no way back.")] = False,
    folder: ProjectFolder = Path(),
) -> None:
    """Show the rows that keep erasures open, since they may be a second person's, and say whose they are."""
    from seamline_cli import privacy

    privacy.decide(open_to_change(folder, dropped_too=True), privacy.Answers(theirs or [], not_theirs or []), yes=yes)
