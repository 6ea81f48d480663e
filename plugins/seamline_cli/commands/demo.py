"""`seamline demo`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to make the example.")] = Path("seamline-demo"),
    records: Annotated[int, typer.Option(min=1000, max=300_000, help="How many customer records.")] = 100_000,
) -> None:
    """Make an example retailer with sample drops, and run two days of it in Airflow."""
    from seamline_cli.demo.show import run_demo

    run_demo(folder, records)
