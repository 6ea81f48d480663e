"""Day 30 of a project beside day 2. Its drops stay where they are, and maintenance runs daily."""

from harness import Timing

from groups.bench import USUAL, Bench
from groups.commands import RECORDS, compile_kernels, each_command
from groups.projects import command, day, walk
from groups.shop import Shop
from seamline.config.plan import Step
from seamline.runner.steps import run_step
from seamline_cli.common import open_project

_EARLY, _LATE = 2, 30


def _timed_day(shop: Shop, number: int) -> dict[str, Timing]:
    run = command(shop.root, number)
    shop.check()
    return {"run": run} | {name: ours for name, (ours, _) in each_command(shop, number)}


def days(bench: Bench) -> None:
    compile_kernels(bench)
    shop, timings = Shop(bench, bench.sizes(RECORDS)[USUAL]), {}
    for number in range(1, _LATE + 1):
        shop.drop(number)
        if number in (_EARLY, _LATE):
            timings[number] = _timed_day(shop, number)
        else:
            walk(shop.root, number)
        run_step(open_project(shop.root, day(number)), Step("maintain"))
    for name, late in timings[_LATE].items():
        pair = late, timings[_EARLY][name]
        bench.record(f"seamline {name} on day {_LATE}", f"Day {_EARLY}", f"{shop.records:,} records", USUAL, pair)
