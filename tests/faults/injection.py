"""The kinds of fault. Each runs a stage's command with the fault at one point, and says how it ended.

If the point was never reached, it says nothing.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from typing import NamedTuple

from tests.faults.process import Process
from tests.faults.site import Outage
from tests.faults.victim import Trap
from tests.support.proxy import DROPS, ERRORS

# Clients ride out the short ones by themselves.
_OUTAGE_LENGTHS = (1, 1, 2, 6, 14)


class Point(NamedTuple):
    step: str
    counter: str
    amount: float
    """Of what the counter counts, in that step, before the fault."""

    @property
    def trigger(self):
        return self.step, self.counter, max(ceil(self.amount), 1)


def _kill(site, command, point, _chance):
    process = Process(site, command, Trap(*point.trigger, "stop"))
    is_reached = (
        process.run_for(point.step, point.amount) if point.counter == "seconds" else process.run_until("sprung")
    )
    process.kill()
    return is_reached and "killed"


def _fill_disk(site, command, point, chance):
    action = "fill all" if point.counter == "operations" else chance.choice(["refuse files", "refuse bytes"])
    process = Process(site, command, Trap(*point.trigger, action))
    ending = _ending(process)
    return process.is_sprung and ending


def _disturb_network(site, command, point, chance):
    fate = chance.choice(ERRORS if point.counter == "requests" else DROPS)
    site.network.reset(Outage(*point.trigger, chance.choice(_OUTAGE_LENGTHS), fate))
    ending = _ending(Process(site, command))
    return site.network.spoiled and f"{site.network.spoiled} x {fate}: {ending}"


def _run_twice(site, command, point, chance):
    """The first run stops at the point. The second overtakes it, or gets some way into the step; then they race."""
    first = Process(site, command, Trap(*point.trigger, "stop"))
    if not first.run_until("sprung"):
        first.kill()
        return False
    lead = chance.choice([0, chance.randint(1, 2 * point.trigger[2])])
    second = Process(site, command, Trap(point.step, "operations", lead, "stop"))
    try:
        second.run_until("sprung", "waiting")
        with ThreadPoolExecutor() as pool:
            return " | ".join(pool.map(_ending, [first, second]))
    finally:
        first.kill()
        second.kill()


def _ending(process):
    """It succeeds, or fails with transient errors that say what to do."""
    code, output = process.finish(), process.output
    assert not process.wrong_errors, "this is not a transient error: " + process.wrong_errors[0]
    assert code in (0, 1), f"it exited with {code}:\n{output}"
    assert "Traceback" not in output, output
    assert "panicked" not in output, output
    return process.errors[0] if code else "succeeded"


class Kind(NamedTuple):
    inject: Callable
    counter: str
    layouts: dict
    """With their weights. A run on a bucket costs several of the others."""


_ANYWHERE = {"folders": 16, "servers": 3, "bucket": 1}
_ONLINE = {"servers": 3, "bucket": 2}
KINDS = {
    "kill at an operation": Kind(_kill, "operations", _ANYWHERE),
    "kill at a time": Kind(_kill, "seconds", _ANYWHERE),
    "full lake": Kind(_fill_disk, "lake", {"folders": 9, "servers": 1}),
    "full TMPDIR": Kind(_fill_disk, "TMPDIR", _ANYWHERE),
    "full destination": Kind(_fill_disk, "destination", {"folders": 1}),
    "every disk full": Kind(_fill_disk, "operations", _ANYWHERE),
    "dropped connection": Kind(_disturb_network, "exchanges", _ONLINE),
    "5xx reply": Kind(_disturb_network, "requests", _ONLINE),
    "second run": Kind(_run_twice, "operations", _ANYWHERE),
}
