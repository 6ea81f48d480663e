"""Runs the `seamline` command in this process, and springs a trap at the Nth operation of one of its steps."""

import builtins
import errno
import io
import os
import resource
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from functools import partialmethod
from threading import RLock
from typing import NamedTuple

from seamline.errors import SeamlineError, TransientError
from seamline.runner import walk
from seamline_cli.main import main

DISKS = {"lake": "work/lake", "TMPDIR": "tmp", "destination": "work/out"}
"""Where each is, under the site's folder."""

_ON_PATHS = {f"os.{name}" for name in ("mkdir", "rename", "link", "symlink", "remove", "chmod", "listdir", "scandir")}
# Each request to a store starts a thread.
_OTHERS = {"subprocess.Popen", "socket.connect", "fcntl.flock", "_thread.start_new_thread"}
_WRITING = os.O_WRONLY | os.O_RDWR


class Trap(NamedTuple):
    step: str = ""
    counter: str = "operations"
    """Or one of DISKS, for the files and folders made there."""
    number: int = 0
    action: str = ""
    """`stop` until the parent answers, `refuse files` or `refuse bytes` on that disk, or `fill all` disks."""


def run(site, arguments, trap, parent, output):
    """Tells `parent` of each step, of the trap and of each error, and waits for an answer every time.

    With an empty trap it counts operations, and with None it saves the time.
    """
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    os.environ["TMPDIR"], tempfile.tempdir = f"{site}/tmp", None
    os.chdir(f"{site}/work")
    watcher = _Watcher(site, trap, parent)
    walk.run_step = watcher.around(walk.run_step)
    if trap:
        sys.addaudithook(watcher.observe)
    watcher.enter("maintain" if arguments[0] == "maintain" else "")
    try:
        main([*arguments, "--debug"])
    except Exception as error:
        watcher.report(error)
        sys.exit(1)
    finally:
        watcher.enter("")
        watcher.tell("counts", watcher.counts)


class _Watcher:
    def __init__(self, site, trap, parent):
        self.counts = Counter()
        self._site, self._trap, self._parent = site, trap, parent
        self._step = ""
        self._running = 0
        self._is_sprung = False
        self._lock = RLock()
        self._sleep, time.sleep = time.sleep, self._note_sleep
        if trap and trap.action == "refuse bytes":
            self._refuse_bytes()

    def tell(self, *message):
        with self._lock:
            self._parent.send(message)
            self._parent.recv()

    def enter(self, step):
        self._step = step
        self.tell("step", step)

    def report(self, error):
        if isinstance(error, TransientError):
            self.tell("transient error", str(error))
        else:
            text = repr(error) if isinstance(error, SeamlineError) else "".join(traceback.format_exception(error))
            self.tell("wrong error", text)

    def around(self, run_step):
        def watched(context, step):
            with self._lock:  # Steps of one kind may run side by side.
                self._running += 1
                self.enter(step.kind)
            try:
                return run_step(context, step)
            except SeamlineError as error:
                self.report(error)
                raise
            finally:
                with self._lock:
                    self._running -= 1
                    self.enter(step.kind if self._running else "")

        return watched

    def _note_sleep(self, seconds):
        if sys._getframe(1).f_globals["__name__"].startswith("seamline."):
            self.tell("waiting", None)
        self._sleep(seconds)

    def observe(self, event, arguments):
        if event == "open" or event in _ON_PATHS:
            if isinstance(arguments[0], int):
                return
            path = os.path.abspath(os.fsdecode(arguments[1 if event.endswith("link") else 0] or "."))  # noqa: PTH100
            if not path.startswith(self._site):
                return
            makes = arguments[2] & _WRITING if event == "open" else event in ("os.mkdir", "os.link", "os.symlink")
            disk = self._disk_of(path) if makes else None
        elif event in _OTHERS:
            disk = None
        else:
            return
        with self._lock:
            for counter in filter(None, ("operations", disk)):
                self._count(counter)
        is_refused = self._trap.action == "refuse files" or (self._trap.action == "refuse bytes" and event != "open")
        if self._is_sprung and is_refused and disk == self._trap.counter:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    def _disk_of(self, path):
        return next((disk for disk, folder in DISKS.items() if path.startswith(f"{self._site}/{folder}")), None)

    def _count(self, counter):
        self.counts[self._step, counter] += 1
        if (self._step, counter, self.counts[self._step, counter]) != self._trap[:3]:
            return
        self._is_sprung = True
        self.tell("sprung", None)
        if self._trap.action == "fill all":
            _fill_all_disks(self._trap.number % 3 * 50)

    def _refuse_bytes(self):
        """Once the trap is sprung, files can still be made, and the kernel refuses every write to them."""
        real_open, full = io.open, os.open("/dev/full", os.O_RDWR)

        def open_on_full_disk(*arguments, **options):
            file = real_open(*arguments, **options)
            path = os.readlink(f"/proc/self/fd/{file.fileno()}")  # noqa: PTH115
            if self._is_sprung and file.writable() and self._disk_of(path) == self._trap.counter:
                os.dup2(full, file.fileno(), inheritable=False)
            return file

        builtins.open = io.open = open_on_full_disk


def _fill_all_disks(room):
    """No file can grow past `room` bytes. This reaches delta-rs, polars, Sail and gpg too, and cuts writes short."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    # Then gpg gets an error from the write, as on a full disk, and not a signal.
    subprocess.Popen.__init__ = partialmethod(subprocess.Popen.__init__, restore_signals=False)
