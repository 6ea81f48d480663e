"""`customer_360` for 1M records and 1.5M orders of the example retailer, against Stitch on the same records.

python benchmarks/customer_360.py [RECORDS]
"""

import sys
import tempfile
from datetime import date
from functools import partial
from pathlib import Path

import polars as pl
from harness import SEAMLINE, Timing, compare, measure

from seamline.runner.maintenance import Leftover
from seamline_cli.common import open_project
from seamline_cli.demo.example import make_drops
from seamline_example import PROJECT_FOLDER

DAY = date(2025, 1, 1)
STEP = """
import pathlib, pkgutil, sys
from seamline_cli.common import open_project
pkgutil.resolve_name(sys.argv[1])(open_project(pathlib.Path()))
"""


def load(root: Path, records: int) -> None:
    """The example without its reviews, events, SQL and exports, so that a refresh builds the customer 360 alone."""
    (root / "seamline.yaml").write_text((PROJECT_FOLDER / "seamline.yaml").read_text().partition("\n  reviews:")[0])
    make_drops(root, [DAY, DAY.replace(day=2)], records)
    measure([*SEAMLINE, "run", "--day", str(DAY), "--through", "load"], cwd=root)


def stitch(root: Path) -> Timing:
    lake = open_project(root).lake
    for name in set(lake.table_names()) - set(open_project(root).project.feeds):
        Leftover(name, [f"tables/{name}", f"state/{name}"], table=name).delete(lake.store)
    return measure([sys.executable, "-c", STEP, "seamline.stitch.step:stitch"], cwd=root)


def customer_360(root: Path) -> Timing:
    timing = measure([sys.executable, "-c", STEP, "seamline.profiles.step:refresh"], cwd=root)
    lake = open_project(root).lake
    people = lake.table("identities").scan().select(pl.col("person_id").n_unique()).collect().item()
    assert lake.table("customer_360").rows == people
    return timing


def main(records: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        load(root, records)
        contenders = {"Stitch": partial(stitch, root), "customer_360": partial(customer_360, root)}
        compare(f"{records:,} records and {records * 3 // 2:,} orders", contenders)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
