"""Runs a command until it ends or stdin closes, and then ends all that it started.

Stdin closes however the parent dies, even by SIGKILL, so no service outlives `seamline up`.
"""

import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

_GRACE_SECONDS = 5
_TICK_SECONDS = 0.2


def end_session(leader: int) -> None:
    """End the rest of a leader's session. Tasks leave its process group, and orphans its tree, but not that."""
    for process in _members(leader):
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    patience = time.monotonic() + _GRACE_SECONDS
    while left := list(_members(leader)):
        if time.monotonic() > patience:
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        time.sleep(_TICK_SECONDS)


def _members(leader: int) -> Iterator[psutil.Process]:
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != leader == os.getsid(process.pid) and process.status() != psutil.STATUS_ZOMBIE:
                yield process


def _keep(command: list[str]) -> int:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    while process.poll() is None and not select.select([sys.stdin], [], [], _TICK_SECONDS)[0]:
        pass
    end_session(os.getpid())
    code = process.wait()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(_keep(sys.argv[1:]))
