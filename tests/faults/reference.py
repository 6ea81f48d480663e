"""The undisturbed run: the state before each stage, how much each step does, and the results to compare with."""

import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.faults.checks import results
from tests.faults.process import Process
from tests.faults.project import DAYS, project_files
from tests.faults.site import write_files
from tests.faults.victim import Trap

STEPS = {
    "wait": "load",
    "fetch": "load",
    "parse": "load",
    "load": "load",
    "domain": "stitch",
    "stitch": "stitch",
    "refresh": "refresh",
    "export": "export",
    "maintain": "maintain",
}
"""Each with its stage."""


class Stage(NamedTuple):
    before: Path
    command: list
    counts: Counter
    afterwards: list
    """The commands that put a fault in this stage right, each with the results that it must leave."""


def record(site, layout):
    """By day and stage. The first day makes the tables, the second changes them, and the third follows maintenance."""
    _begin(site, layout)
    stages = {}
    for day in DAYS[:2]:
        afterwards = []
        for stage in ("load", "stitch", "refresh", "export"):
            stages[day, stage] = _stage(site, f"{layout}-{day}-{stage}", _run(day, stage), afterwards)
        afterwards.append((_run(day), results(site)))
    afterwards = [(["maintain"], results(site))]
    stages[DAYS[1], "maintain"] = _stage(site, f"{layout}-maintain", ["maintain"], afterwards)
    run_undisturbed(site, _run(DAYS[2]))
    afterwards.append((_run(DAYS[2]), results(site)))
    _check_reach(layout, sum((stage.counts for stage in stages.values()), Counter()))
    return stages


def _check_reach(layout, counts):
    """A fault is only aimed where something was counted, so a step that the watcher misses would go untested."""
    expected = {"operations": STEPS, "seconds": STEPS, "TMPDIR": ("parse", "export")}
    if layout == "folders":
        expected |= {"lake": STEPS, "destination": ("export",)}
    else:
        expected |= dict.fromkeys(("exchanges", "requests"), STEPS if layout == "bucket" else ("fetch", "export"))
    missed = [(step, counter) for counter, steps in expected.items() for step in steps if not counts[step, counter]]
    assert not missed, f"nothing was counted for {missed} in the layout {layout}"


def _begin(site, layout):
    """The lake exists, and is empty: its secret keys the person ids."""
    start = site.folder / "states" / layout
    write_files(start, project_files(layout, site.folder, site.api))
    if layout != "folders":
        (start / "bucket").mkdir()
    if layout == "bucket":
        shutil.copytree(site.folder / "drops", start / "bucket/drops")
    site.restore(start)
    run_undisturbed(site, ["accept"])


def _run(day, through="export"):
    return ["run", "--day", day, "--through", through]


def _stage(site, name, command, afterwards):
    site.mirror_bucket()
    before = shutil.copytree(site.work, site.folder / "states" / name)
    return Stage(before, command, run_undisturbed(site, command, Trap()).counts + site.network.counts, afterwards)


def run_undisturbed(site, command, trap=None):
    site.network.reset()
    process = Process(site, command, trap)
    assert process.finish() == 0, f"`{' '.join(command)}` failed:\n{process.output}{''.join(process.wrong_errors)}"
    return process
