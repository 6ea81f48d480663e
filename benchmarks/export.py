"""A CSV export of 4M rows, split at exact limits, against polars writing one plain file.

python benchmarks/export.py [ROWS]
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import Timing, compare, measure

from seamline_cli.common import open_project

SPLITS = {
    "by_size": {"megabytes": 50},
    "by_rows": {"rows": 500_000},
}
POLARS = """
import sys, polars
polars.scan_parquet("lake/tables/people/*.parquet").sink_csv("out/people.csv", mkdir=True)
"""
SEAMLINE = """
import pathlib, sys
from seamline.export.step import export
from seamline_cli.common import open_project
export(open_project(pathlib.Path()), sys.argv[1])
"""


def people(rows: int) -> Iterator[pl.DataFrame]:
    """Customer-like rows of about 165 bytes, with phone numbers that start with `+` and cells that need quotes."""
    chance = np.random.default_rng(1)
    letters = np.array(list("aeioulnrstmdkbg"))
    words = pl.Series(["".join(chance.choice(letters, length)) for length in chance.integers(4, 10, 20_000)])
    for start in range(0, rows, 100_000):
        size = min(100_000, rows - start)

        def number(low: int, high: int, size: int = size) -> pl.Series:
            return pl.Series(chance.integers(low, high, size))

        given, surname, street, city = (words[number(0, len(words))] for _ in range(4))
        yield pl.select(
            person_id=number(1 << 60, 1 << 62).cast(pl.String),
            given_name=given.str.to_titlecase(),
            surname=surname.str.to_titlecase(),
            email=pl.format("{}.{}{}@example.com", given, surname, number(0, 99)),
            phone=pl.format("+1{}", number(2_000_000_000, 9_999_999_999)),
            address=pl.format("{} {} St{}", number(1, 9999), street, pl.Series(["", "", ", Apt 2"])[number(0, 3)]),
            city=city.str.to_titlecase(),
            state=pl.Series(["CA", "NY", "TX", "WA"])[number(0, 4)],
            postal=number(501, 99_950).cast(pl.String).str.zfill(5),
            birthdate=pl.lit(date(1940, 1, 1)) + pl.duration(days=number(0, 25_000)),
            orders=number(0, 60),
            lifetime_value=(number(0, 500_000) / 100).cast(pl.Decimal(12, 2)),
            last_order=pl.lit(datetime(2020, 1, 1, tzinfo=UTC)) + pl.duration(seconds=number(0, 150_000_000)),
        )


def make_project(root: Path, rows: int) -> None:
    exports = {
        name: {"table": "people", "destination": "crm", "path": name + "_{{file_number}}.csv", "split": split}
        for name, split in SPLITS.items()
    }
    project = {"name": "benchmark", "destinations": {"crm": {"url": "out"}}, "exports": exports}
    (root / "seamline.yaml").write_text(json.dumps(project))
    (root / "sql/segments").mkdir(parents=True)
    (root / "sql/segments/people.sql").write_text("SELECT 1 AS person_id")
    change = open_project(root).lake.table("people").change(next(people(1)).to_arrow().schema)
    change.write(frame.to_arrow() for frame in people(rows))
    change.commit()


def run(root: Path, rows: int, script: str, name: str = "") -> Timing:
    for folder in ("out", "lake/exports"):
        shutil.rmtree(root / folder, ignore_errors=True)
    timing = measure([sys.executable, "-c", script, name], cwd=root)
    counts = {part: pl.scan_csv(part).select(pl.len()).collect().item() for part in root.glob("out/*.csv")}
    limits = SPLITS.get(name, {})
    assert sum(counts.values()) == rows
    assert max(counts.values()) <= limits.get("rows", rows)
    assert max(part.stat().st_size for part in counts) <= limits.get("megabytes", np.inf) * 1e6
    return timing


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_project(root, rows)
        contenders = {
            "polars, one plain file": partial(run, root, rows, POLARS),
            "Seamline, parts of 50 MB": partial(run, root, rows, SEAMLINE, "by_size"),
            "Seamline, parts of 500,000 rows": partial(run, root, rows, SEAMLINE, "by_rows"),
        }
        compare(f"CSV export of {rows:,} rows", contenders)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4_000_000)
