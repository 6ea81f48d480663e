"""The later stages of a run, and the commands that look into a lake or repair it."""

import shutil
from collections.abc import Iterator

from deltalake import DeltaTable
from harness import SEAMLINE, Timing, measure

from groups.bench import PLAIN, SMALL, USUAL, Bench, Pair, check
from groups.projects import check_table, command, day, walk
from groups.shop import Shop

RECORDS = 20_000
_QUERY = """SELECT c.state, count(*) AS orders, sum(o.total) AS total FROM orders o JOIN customers c
ON o.record_id = c.record_id GROUP BY c.state ORDER BY total DESC LIMIT 3"""


def compile_kernels(bench: Bench) -> None:
    """Untimed, in case they are not cached."""
    shop = Shop(bench, bench.sizes(RECORDS)[SMALL])
    for number in (1, 2):
        shop.drop(number)
        walk(shop.root, number)


def each_command(shop: Shop, last_day: int) -> Iterator[tuple[str, Pair]]:
    """On a copy, since some change the lake."""
    root = shop.root.with_name("copy")
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(shop.root, root)
    customers = root / "lake/tables/customers"

    def seamline(*words: str, lines: int | None = None) -> Timing:
        return measure([*SEAMLINE, *words], root, lines=lines)

    plain_query = measure([*PLAIN, "query", customers.parent, _QUERY], lines=4)
    yield "sql", (seamline("sql", _QUERY, "--format", "csv", lines=4), plain_query)
    yield "status", (seamline("status", "--day", str(day(last_day))), None)
    yield "person", (seamline("person", "--email", shop.email), None)
    yield "trace", (seamline("trace", "--email", shop.email), None)
    yield "maintain", (seamline("maintain"), None)
    check_table(customers, shop.records)
    yield "undo", (seamline("undo", f"{day(last_day)}/customers.csv"), None)
    check_table(customers, shop.records)
    yield "forget", (seamline("forget", "--email", shop.email, "--yes"), None)
    left = DeltaTable(customers).to_pyarrow_dataset().to_table(["email"])["email"].to_pylist()
    check("The erased person", left.count(shop.email), 0)


def commands(bench: Bench) -> None:
    compile_kernels(bench)
    sizes = bench.sizes(RECORDS)
    usual = f"{sizes[USUAL]:,} records"
    for size, records in sizes.items():
        shop = Shop(bench, records)
        shop.drop(1)
        walk(shop.root, 1, "load")
        bench.record("Stitch", "", usual, size, (command(shop.root, 1, "stitch"), None))
        bench.record("Customer 360 and its exports", "", usual, size, (command(shop.root, 1), None))
        shop.drop(2)
        bench.record("A day with 1% changed", "", usual, size, (command(shop.root, 2), None))
        bench.record("The same day again", "", usual, size, (command(shop.root, 2), None))
        shop.check()
        for name, pair in each_command(shop, 2):
            bench.record(f"seamline {name}", "polars" * bool(pair[1]), usual, size, pair)
