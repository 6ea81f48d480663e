"""Erasure: `seamline forget` on the example beside a day's run, and what a long list of the erased costs a load.

python benchmarks/forget.py [CASE...] [--records N] [--rows N] [--erased N] [--repeats N] [--work DIR]
"""

import argparse
import shutil
from pathlib import Path

import polars as pl
from deltalake import DeltaTable
from harness import SEAMLINE, Timing, command_line, compare, emptied, measure
from ruamel.yaml import YAML

from seamline_cli.demo.example import make_drops, make_project

REQUESTS = 1000
PRIVACY = {"requests": {"feed": "requests", "email": "email"}}
LIST = """
name: benchmark
couriers: {drops: {url: drops}}
privacy: {requests: {feed: requests, email: email, phone: phone}}
feeds:
  requests:
    courier: drops
    files: "requests_{{day}}.csv"
    required: false
    key: id
    columns: {id: string, email: string, phone: string}
  customers:
    courier: drops
    files: "customers_{{day}}.csv"
    required: false
    key: id
    columns: {id: {tag: fk-customer}, name: {tag: full-name}, email: {tag: email}, phone: {tag: phone}, city: string}
"""


def example(options: argparse.Namespace) -> None:
    project = emptied(options.work / "example")
    days = make_project(project)
    make_drops(project, days, options.records)
    settings = YAML().load(project / "seamline.yaml")
    del settings["couriers"]["review_site"], settings["feeds"]["reviews"]  # Only the demo serves that API.
    requests = {"courier": "web", "files": "requests.csv", "required": False, "key": "email"}
    settings["feeds"]["requests"], settings["privacy"] = requests | {"columns": {"email": "string"}}, PRIVACY
    YAML().dump(settings, project / "seamline.yaml")
    for day in days:
        measure([*SEAMLINE, "run", "--day", str(day)], project)
    people = pl.DataFrame(DeltaTable(project / "lake/tables/customer_360").to_pyarrow_table(engine="datafusion"))
    emails = people.select("email").drop_nulls().unique(keep="none").sort("email")

    def on_a_copy(*arguments: str, requests: int = 0) -> Timing:
        copy = _copied(project, options.work / "copy")
        if requests:
            emails.head(requests).write_csv(copy / "drops/web/requests.csv")
        return measure([*SEAMLINE, *arguments], copy)

    contenders = {
        "forget one person": lambda: on_a_copy("forget", "--email", emails["email"][-1], "--yes"),
        "only the preview": lambda: on_a_copy("forget", "--email", emails["email"][-1]),
        f"a run with {REQUESTS:,} requests": lambda: on_a_copy("run", "--day", str(days[-1]), requests=REQUESTS),
    }
    compare(f"The example with {options.records:,} records", contenders, options.repeats)


def suppression(options: argparse.Namespace) -> None:
    nobody, many = emptied(options.work / "nobody"), emptied(options.work / "many")
    for project in (nobody, many):
        (project / "drops").mkdir()
        (project / "seamline.yaml").write_text(LIST)
        _customers(0, options.rows).write_csv(project / "drops/customers_2025-01-02.csv")
    # A hundredth of the erased are sent again.
    erased = _customers(options.rows - options.erased // 100, options.erased)
    erased.write_csv(many / "drops/customers_2025-01-01.csv")
    erased.select("id", "email", "phone").write_csv(many / "drops/requests_2025-01-01.csv")
    first = measure([*SEAMLINE, "run", "--day", "2025-01-01"], many)
    print(f"Loading, stitching and erasing {options.erased:,} people in one run: {first}")

    def load(project: Path) -> Timing:
        command = [*SEAMLINE, "run", "--day", "2025-01-02", "--through", "load"]
        return measure(command, _copied(project, options.work / "copy"))

    contenders = {"nobody erased": lambda: load(nobody), f"{options.erased:,} erased": lambda: load(many)}
    compare(f"Loading {options.rows:,} customers", contenders, options.repeats)


def _customers(first: int, count: int) -> pl.DataFrame:
    number = pl.int_range(first, first + count)
    return pl.select(
        id=pl.format("C{}", number),
        name=pl.format("Name{} Family{}", number % 5000, number % 20_011),
        email=pl.format(
            "person.{}@{}", number, pl.lit(pl.Series(["gmail.com", "mail.example", "x.example"])).gather(number % 3)
        ),
        phone=pl.format("(415) {}", 2_000_000 + number),
        city=pl.format("City {}", number % 300),
    )


def _copied(project: Path, target: Path) -> Path:
    shutil.rmtree(target, ignore_errors=True)
    return Path(shutil.copytree(project, target))


def main() -> None:
    with command_line(__doc__, (example, suppression), records=100_000, rows=1_000_000, erased=100_000) as options:
        for case in options.cases:
            case(options)


if __name__ == "__main__":
    main()
