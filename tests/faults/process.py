"""A `seamline` process, from the outside."""

import multiprocessing
import os
import time
from collections import Counter
from importlib import import_module
from threading import Thread

from tests.faults import victim

PATIENCE = 600
"""In seconds. A run that takes longer has hung."""

_FORKS = multiprocessing.get_context("forkserver")
_LIBRARIES = "tests.faults.libraries"


def start_fork_server():
    _FORKS.set_forkserver_preload([_LIBRARIES])
    # The server itself says nothing if the import fails.
    first = _FORKS.Process(target=import_module, args=[_LIBRARIES])
    first.start()
    first.join()
    assert first.exitcode == 0


class Process:
    def __init__(self, site, arguments, trap=None):
        self.step = ""
        self.counts = Counter()
        """By step and counter. `seconds` is one of them."""
        self.errors, self.wrong_errors = [], []
        self.is_sprung = False
        self._site = site
        self._entered = time.monotonic()
        self._is_stopped = False
        self._output = []
        self._channel, theirs = _FORKS.Pipe()
        reader, writer = _FORKS.Pipe(duplex=False)
        self._process = _FORKS.Process(
            target=victim.run, args=(str(site.folder), arguments, trap, theirs, writer), daemon=True
        )
        self._process.start()
        theirs.close()
        writer.close()
        self._reading = Thread(target=self._read, args=[reader], daemon=True)
        self._reading.start()

    def _read(self, reader):
        with reader:
            self._output += iter(lambda: os.read(reader.fileno(), 1 << 16), b"")

    @property
    def output(self):
        return b"".join(self._output).decode(errors="replace")

    def run_until(self, *events):
        """Let it run to one of these events, where it stops. False if it ends first."""
        while event := self._next(PATIENCE):
            if event in events:
                return True
        return False

    def run_for(self, step, seconds):
        """Let it run until it has spent this long in a step, and no longer. False if it ends first."""
        while True:
            left = seconds - self.counts[step, "seconds"] - (time.monotonic() - self._entered)
            if self.step == step and left <= 0:
                return True
            try:
                if not self._next(left if self.step == step else PATIENCE):
                    return False
            except TimeoutError:
                return self.step == step

    def _next(self, seconds):
        try:
            if self._is_stopped:
                self._is_stopped = False
                self._channel.send(None)
            if not self._channel.poll(seconds):
                raise TimeoutError(f"the run hung in `{self.step}`")
            event, detail = self._channel.recv()
        except (EOFError, ConnectionError):
            return None
        self._is_stopped = True
        if event == "step":
            now = time.monotonic()
            self.counts[self.step, "seconds"] += now - self._entered
            self.step = self._site.network.step = detail
            self._entered = now
        elif event == "counts":
            self.counts.update(detail)
        elif event == "transient error":
            self.errors.append(detail)
        elif event == "wrong error":
            self.wrong_errors.append(detail)
        self.is_sprung |= event == "sprung"
        return event

    def finish(self):
        """Let it run to its end, and give its exit code."""
        try:
            self.run_until()
            self._process.join(PATIENCE)
        finally:
            self.kill()
        return self._process.exitcode

    def kill(self):
        self._process.kill()
        self._process.join()
        self._reading.join()
        self._channel.close()
