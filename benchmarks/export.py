"""A CSV export of 4M rows, split at exact limits, against polars writing one plain file from the same table.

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
from harness import SEAMLINE, Timing, compare, measure

SPLITS = {
    "by_size": {"megabytes": 50},
    "by_rows": {"rows": 500_000},
}
RUN = [*SEAMLINE, "run", "--day", "2025-01-01"]
POLARS = """
import sys, polars
rows = polars.scan_parquet("lake/tables/people/*.parquet").select(polars.exclude("^_.*$"))
rows.sink_csv("out/people.csv", mkdir=True)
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


def write_project(root: Path, split: dict[str, int]) -> None:
    types = {"birthdate": "date", "orders": "integer", "lifetime_value": "decimal(12,2)", "last_order": "datetime"}
    columns = dict.fromkeys(next(people(1)).columns, "string") | types
    project = {
        "name": "benchmark",
        "couriers": {"office": {"url": "drops"}},
        "feeds": {"people": {"courier": "office", "files": "people.parquet", "load": "append", "columns": columns}},
        "destinations": {"crm": {"url": "out"}},
        "exports": {"all": {"table": "people", "destination": "crm", "path": "{{file_number}}.csv", "split": split}},
    }
    (root / "seamline.yaml").write_text(json.dumps(project))


def load(root: Path, rows: int) -> None:
    (root / "drops").mkdir()
    pl.concat(people(rows)).write_parquet(root / "drops/people.parquet")
    write_project(root, SPLITS["by_rows"])
    measure([*RUN, "--through", "load"], cwd=root)


def run(root: Path, rows: int, split: str = "") -> Timing:
    for folder in ("out", "lake/exports"):
        shutil.rmtree(root / folder, ignore_errors=True)
    limits = SPLITS.get(split, {})
    if limits:
        write_project(root, limits)
    timing = measure(RUN if limits else [sys.executable, "-c", POLARS], cwd=root)
    counts = {part: pl.scan_csv(part).select(pl.len()).collect().item() for part in root.glob("out/*.csv")}
    assert sum(counts.values()) == rows
    assert max(counts.values()) <= limits.get("rows", rows)
    assert max(part.stat().st_size for part in counts) <= limits.get("megabytes", np.inf) * 1e6
    return timing


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        load(root, rows)
        contenders = {
            "polars, one plain file": partial(run, root, rows),
            "Seamline, parts of 50 MB": partial(run, root, rows, "by_size"),
            "Seamline, parts of 500,000 rows": partial(run, root, rows, "by_rows"),
        }
        compare(f"CSV export of {rows:,} rows", contenders)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4_000_000)
