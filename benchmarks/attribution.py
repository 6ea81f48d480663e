"""2M events, from a warehouse's CSV files of 500,000 rows to attribution tables, Stitch included.

python benchmarks/attribution.py [EVENTS] [REPEATS]
"""

import random
import shutil
import sys
import tempfile
from datetime import UTC, date, datetime
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from harness import SEAMLINE, Timing, compare, measure

from seamline.config.events import MODELS
from seamline_cli.common import open_project
from seamline_example.sample.people import Population
from seamline_example.sample.web import ARRIVALS, SHOP

DAY = date(2025, 1, 1)
FILE_ROWS = 500_000
EVENTS_A_VISIT = 4
TRAITS = ("first_name", "last_name", "email")
PROJECT = """
name: history
couriers: {warehouse: {url: drops}}
events:
  inputs:
    - {courier: warehouse, files: "pages_*.csv", type: page}
    - {courier: warehouse, files: "identifies_*.csv", type: identify}
    - {courier: warehouse, files: "tracks_*.csv", type: track}
"""


def uuids(rng: np.random.Generator, count: int) -> pl.Series:
    return pl.Series(rng.bytes(16) for _ in range(count)).bin.encode("hex")


def make_events(count: int) -> pl.DataFrame:
    """Visits of four events. A third of the devices have a user, who has two; one event in 200 is sent twice."""
    rng, visits, devices = np.random.default_rng(1), count // EVENTS_A_VISIT, count // 12
    visit, step = np.divmod(np.arange(count), EVENTS_A_VISIT)
    device = rng.integers(devices, size=visits)[visit]
    has_user, is_last, luck = device < devices // 3, step == EVENTS_A_VISIT - 1, rng.random(count)
    kind = np.select([has_user & (step == 2), is_last & (luck < 0.4)], [1, 2])
    year = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
    seconds = year + rng.integers(365 * 86_400, size=visits)[visit] + 40 * step + luck
    arrival = pl.DataFrame(list(ARRIVALS), ["referrer", "search"], orient="row")[
        rng.integers(len(ARRIVALS), size=count)
    ]
    people = [
        (each.given, each.surname, each.emails[0]) for each in islice(Population(random.Random(1)), devices // 6 + 1)
    ]
    traits = pl.DataFrame(people, TRAITS, orient="row")[np.where(has_user, device // 2, 0)]
    rows = arrival.hstack(traits).with_columns(
        id=uuids(rng, count),
        anonymous_id=uuids(rng, devices)[device],
        user=pl.Series(device // 2),
        is_known=pl.Series(has_user & (step >= 2)),
        table=pl.Series(["pages", "identifies", "tracks"])[kind],
        timestamp=pl.Series(seconds * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC")),
        number=pl.Series(rng.integers(50_000, size=count)),
        lands=pl.Series(step == 0),
    )
    rows = rows.with_columns(
        user_id=pl.when("is_known").then("user"),
        referrer=pl.when("lands").then("referrer").otherwise(pl.lit(SHOP)),
        search=pl.when("lands").then(pl.col("search").str.replace(r"clid=\w*", "clid=" + pl.col("id"))),
        path=pl.format("/products/{}", "number"),
        title=pl.format("Product {} | The Shop", "number"),
    ).with_columns(url=pl.concat_str(pl.lit(SHOP), "path", "search", ignore_nulls=True))
    return pl.concat([rows, rows.gather_every(200)]).sort("timestamp")


def columns(table: str) -> dict[str, pl.Expr]:
    page = {name: pl.col(name) for name in ("path", "referrer", "search", "title", "url")}
    user, number = pl.col("user"), pl.col("number")
    own = {
        "pages": page,
        "identifies": {name: pl.col(name) for name in TRAITS},
        "tracks": {
            "event": pl.lit("order_completed"),
            "event_text": pl.lit("Order Completed"),
            "order_id": pl.col("id"),
            "revenue": (number / 100).round(2),
        },
    }
    return {
        **{name: pl.col(name) for name in ("id", "anonymous_id", "user_id")},
        **dict.fromkeys(("timestamp", "original_timestamp", "sent_at", "received_at", "uuid_ts"), pl.col("timestamp")),
        **{f"context_page_{name}": value for name, value in page.items()},
        "context_ip": pl.format("203.0.113.{}", user % 256),
        "context_locale": pl.lit("en-US"),
        "context_library_name": pl.lit("analytics.js"),
        "context_library_version": pl.lit("4.1.0"),
        "context_user_agent": pl.format("Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/{}.0", user % 40),
        **own[table],
    }


def write_drops(root: Path, count: int) -> int:
    """Returns the revenue, in cents."""
    (root / "seamline.yaml").write_text(PROJECT)
    (root / "drops").mkdir()
    events = make_events(count)
    for (table,), rows in events.group_by("table"):
        for number, some in enumerate(rows.iter_slices(FILE_ROWS)):
            path = root / f"drops/{table}_{number}.csv"
            some.select(**columns(table)).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S%.3f+00")
    return int(events.filter(table="tracks").unique("id")["number"].sum())


def run(root: Path, count: int, cents: int) -> Timing:
    for folder in ("lake", ".seamline"):
        shutil.rmtree(root / folder, ignore_errors=True)
    timing = measure([*SEAMLINE, "run", "--day", str(DAY)], cwd=root)
    lake = open_project(root).lake
    assert lake.table("events").rows == count
    credited = lake.table("attribution").scan().select(pl.sum(f"{model}_revenue") for model in MODELS).collect()
    assert {total * 100 for total in credited.row(0)} == {cents}
    steps = (lake.runs.read(DAY, step) for step in ("parse.events", "load.events", "users", "stitch", "attribution"))
    print("  " + ", ".join(f"{step.step} {step.seconds:.1f} s" for step in steps if step))
    return timing


def main(count: int = 2_000_000, repeats: int = 3) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        cents = write_drops(root, count)
        megabytes = sum(path.stat().st_size for path in root.glob("drops/*")) / 1e6
        title = f"{count:,} events in {megabytes:,.0f} MB of CSV; the target for 2M is 60 s and 2,000 MB"
        compare(title, {"seamline run": lambda: run(root, count, cents)}, repeats)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
