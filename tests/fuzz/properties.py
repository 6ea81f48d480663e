"""Every property by name, and how to try one."""

import inspect
import random
import signal

from tests.fuzz import cells, readers, settings

PROPERTIES = {
    name: function
    for module in (settings, cells, readers)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__ and not name.startswith("_")
}
_CPU_SECONDS = 20


class Hang(BaseException):
    """Not an Exception, which a reader would report as a damaged file."""


def _give_up(*_):
    raise Hang


def check(name, seed):
    before = signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    try:
        PROPERTIES[name](random.Random(seed))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
