"""Turns a seed into a fault, injects it, runs again, and checks what is left."""

import random
import shutil
from functools import cache, partial
from typing import NamedTuple

import psutil

from tests.faults.checks import Leftovers, check_no_export_looks_whole_unless_it_is, check_same, results
from tests.faults.injection import KINDS, Point
from tests.faults.process import start_fork_server
from tests.faults.reference import STEPS, record, run_undisturbed
from tests.faults.site import open_site

# Seeds take these in turn, so that even a few cover every kind.
_TURNS = [*KINDS, *["kill at an operation", "second run", "kill at an operation", "kill at a time"]]


class Verdict(NamedTuple):
    seed: int
    kind: str
    step: str
    where: str
    ending: str = ""
    failure: str = ""


def work(seeds, layouts, verdicts):
    """One job. It puts a Verdict for each seed, and last the seconds of CPU that it took."""
    with open_site() as site:
        start_fork_server()
        leftovers, reference = Leftovers(site), cache(partial(record, site))
        for seed in seeds:
            verdicts.send(_try(seed, layouts, site, reference, leftovers))
        everyone = [psutil.Process(), *psutil.Process().children()]
        verdicts.send(sum(sum(process.cpu_times()[:4]) for process in everyone))


def _try(seed, layouts, site, reference, leftovers):
    chance, name = random.Random(seed), _TURNS[seed % len(_TURNS)]
    kind = KINDS[name]
    weights = {layout: weight for layout, weight in kind.layouts.items() if layout in layouts}
    [layout] = chance.choices(list(weights), list(weights.values()))
    stages = reference(layout)
    places = [
        (day, step)
        for step, stage in STEPS.items()
        for day, recorded in stages
        if recorded == stage and stages[day, stage].counts[step, kind.counter]
    ]
    day, step = chance.choice(places)
    stage = stages[day, STEPS[step]]
    point = Point(step, kind.counter, chance.random() * stage.counts[step, kind.counter])
    where = f"{layout}, {day}, after {point.amount:.2f} of {stage.counts[step, kind.counter]:.4g} {kind.counter}"
    try:
        ending = _inject(site, kind, stage, point, chance, leftovers)
        check_no_export_looks_whole_unless_it_is(site)
        for command, expected in stage.afterwards:
            run_undisturbed(site, command)
            check_same(results(site), expected)
        leftovers.check_none()
    except (AssertionError, TimeoutError) as failure:
        shutil.rmtree(site.tmp)
        site.tmp.mkdir()
        return Verdict(seed, name, step, where, failure=str(failure) or repr(failure))
    return Verdict(seed, name, step, where, ending)


def _inject(site, kind, stage, point, chance, leftovers):
    """Threads and clocks vary, so a step may end just short of the point. Then an earlier one is tried."""
    for share in (1, 0.7, 0.3, 0.1, 0):
        site.restore(stage.before)
        site.network.reset()
        ending = kind.inject(site, stage.command, point._replace(amount=share * point.amount), chance)
        leftovers.check_none()
        if ending:
            return ending
    raise AssertionError("the fault never happened")
