"""Runs a feature and its baseline at each size, as whole processes or as calls, and keeps the timings."""

import multiprocessing
import os
import resource
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import ROOT, Timing, emptied, median

from tests.support.offline import OFFLINE

SMALL, USUAL, TENFOLD = SIZES = ("Small", "Usual", "Tenfold")
PLAIN = [sys.executable, ROOT / "benchmarks/peers/plain.py"]
Pair = tuple[Timing, Timing | None]
"""Seamline's, and the baseline's if there is one."""

_SMALL_SHARE = 50
_PRELOADED = ["__main__", "polars", "pyarrow", "deltalake", "seamline.runner.walk"]


@dataclass
class Result:
    feature: str
    beside: str
    usual: str
    """The usual size, in words."""
    pairs: dict[str, Pair] = field(default_factory=dict)


class Worker(ProcessPoolExecutor):
    """A process for one contender's calls."""

    def __init__(self) -> None:
        multiprocessing.set_forkserver_preload(_PRELOADED)
        super().__init__(1, multiprocessing.get_context("forkserver"), _set_variables, (dict(os.environ),))

    def time(self, rows: int | None, function: Callable[..., int | None], *arguments: Any) -> Timing:
        """The function must return `rows`."""
        found, timing = self.submit(_timed, function, *arguments).result()
        check(function, found, rows)
        return timing


def _set_variables(variables: dict[str, str]) -> None:
    os.environ.update(variables)


def _timed(function: Callable[..., int | None], *arguments: Any) -> tuple[int | None, Timing]:
    with suppress(OSError):  # On Linux this starts the peak of memory afresh.
        Path("/proc/self/clear_refs").write_text("5")
    started, cpu_before = time.perf_counter(), time.process_time()
    found = function(*arguments)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return found, Timing(time.perf_counter() - started, time.process_time() - cpu_before, megabytes)


def check(what: object, found: int | None, rows: int | None) -> None:
    if found != rows:
        raise RuntimeError(f"{what} has {found} rows, not {rows}")


class Bench:
    def __init__(self, work: Path, scale: float, only: str, repeats: int) -> None:
        self.work, self._scale, self._only, self._repeats = work, scale, only, repeats
        self._results: dict[str, Result] = {}
        self._workers: list[Worker] = []
        self.failed: list[str] = []
        os.environ.update(OFFLINE, AIRFLOW_HOME=str(self.folder("airflow")))

    @property
    def results(self) -> list[Result]:
        return list(self._results.values())

    def sizes(self, usual: int) -> dict[str, int]:
        scaled = max(round(usual * self._scale), 1)
        return {SMALL: max(min(usual, scaled) // _SMALL_SHARE, 1), USUAL: scaled, TENFOLD: 10 * scaled}

    def folder(self, name: str) -> Path:
        return emptied(self.work / name)

    def wants(self, feature: str) -> bool:
        return self._only.lower() in feature.lower()

    def record(self, feature: str, beside: str, usual: str, size: str, pair: Pair) -> None:
        self._results.setdefault(feature, Result(feature, beside, usual)).pairs[size] = pair
        print(f"{feature:<40}{size:<8}{pair[0]}  |{pair[1] or ''}", file=sys.stderr, flush=True)

    def processes(
        self, feature: str, beside: str, usual: int, trial: Callable[[int], Pair], unit: str = "rows"
    ) -> None:
        """`trial` runs both contenders on an input of the size that it is given, and checks what they made."""
        if not self.wants(feature):
            return
        sizes = self.sizes(usual)
        with self.noting_failure(feature):
            for size, count in sizes.items():
                self.record(feature, beside, f"{sizes[USUAL]:,} {unit}", size, self.repeated(lambda n=count: trial(n)))

    def calls(
        self, feature: str, beside: str, usual: int, trial: Callable[[int, Worker, Worker], Pair], unit: str = "rows"
    ) -> None:
        """The same in process, with a worker for each contender. An untimed trial does their imports first."""
        if self.wants(feature):
            with self.noting_failure(feature), self.same_workers() as (ours, theirs):
                trial(self.sizes(usual)[SMALL], ours, theirs)
                self.processes(f"{feature} *", beside, usual, lambda count: trial(count, ours, theirs), unit)

    @contextmanager
    def same_workers(self) -> Iterator[list[Worker]]:
        """For all the calls in the block, where their imports take long. They see the variables that are set by now."""
        with ExitStack() as stack:
            if not self._workers:
                self._workers += (stack.enter_context(Worker()) for _ in range(2))
                stack.callback(self._workers.clear)
            yield self._workers

    def repeated(self, trial: Callable[[], Pair]) -> Pair:
        ours, theirs = zip(*(trial() for _ in range(self._repeats)), strict=True)
        return median(ours), theirs[0] and median(theirs)

    @contextmanager
    def noting_failure(self, name: str) -> Iterator[None]:
        """One broken case does not cost the others their figures."""
        try:
            yield
        except Exception:
            traceback.print_exc()
            self.failed.append(name)
