"""`seamline stitch`: one file to people, with no project."""

from pathlib import Path
from typing import Annotated

import typer

from seamline.errors import ConfigError, SeamlineError
from seamline_cli.commands import people
from seamline_cli.common import note
from seamline_cli.startup import configure_allocators

app = typer.Typer()
app.add_typer(people.app)


@app.command()
def stitch(
    file: Annotated[Path, typer.Argument(exists=True, help="Records, in any format that a feed can read.")],
    key: Annotated[str, typer.Option("--id", metavar="COLUMN", help="The column that identifies a record.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.parquet", help="Where to write each record's person.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="COLUMN=TAG", help="What a column means.")] = None,
    truth: Annotated[str | None, typer.Option(metavar="COLUMN", help="Score the result against these labels.")] = None,
    country: Annotated[str, typer.Option(help="For phone numbers, and dates like 03/04/1980.")] = "US",
    threshold: Annotated[float, typer.Option(min=0.1, max=0.999999, help="Higher merges less.")] = 0.5,
) -> None:
    """Find the people in one file. A column that is named like a tag, such as given_name, has that tag."""
    # Once the records are cleaned, polars has no more use for what it frees.
    configure_allocators(keep_ms=100, arrow_too=True)
    from phonenumbers import SUPPORTED_REGIONS

    from seamline.config.sections import Stitch
    from seamline.stitch.files import stitch_file
    from seamline.stitch.report.quality import pairwise_accuracy

    if country.upper() not in SUPPORTED_REGIONS:
        raise ConfigError(f"`{country}` is not a country", "Use its two-letter ISO code, like US, GB or DE.")
    _check_output(file, key, out, truth)
    tags = [_column_and_tag(each) for each in tag or ()]
    try:
        result, people, junk = stitch_file(file, key, tags, truth, Stitch(threshold=threshold), country.upper())
    except SeamlineError as error:
        error.locate(stage="stitch", file=str(file))
        raise
    if out:
        result.select(key, "person_id").write_parquet(out, compression="lz4", statistics=False)
    note(f"{len(result):,} records, {people:,} people")
    if junk:
        note("blocklisted: " + ", ".join(f"{count:,} of {name}" for name, count in junk.items()))
    if truth:
        print(pairwise_accuracy(result["person_id"], result["_truth"]))


def _column_and_tag(option: str) -> tuple[str, str]:
    column, _, tag = option.rpartition("=")
    if not column:
        raise ConfigError(f"--tag {option} names no column", "Write it like --tag first_name=given-name.")
    return column, tag


def _check_output(file: Path, key: str, out: Path | None, truth: str | None) -> None:
    if key == "person_id":
        raise ConfigError("`person_id` is the name of the result's column", "Rename the file's column.")
    if not out:
        if not truth:
            raise ConfigError("there is nothing to do", "Give --out FILE.parquet, --truth COLUMN or both.")
    elif out.suffix != ".parquet" or not out.parent.is_dir() or out.is_dir():
        raise ConfigError(f"cannot write `{out}`", "Give --out a .parquet file in a folder that exists.")
    elif out.exists() and out.samefile(file):
        raise ConfigError("--out would overwrite the input", "Name another file.")
