"""Times whole commands side by side: wall time, CPU time, and the peak memory of the process tree."""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parent.parent
SEAMLINE = [str(Path(sys.executable).with_name("seamline"))]
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.cpu_seconds:7.2f} CPU-s {self.megabytes:6.0f} MB"


def peer(script: str) -> list[str]:
    """The command that runs a script of benchmarks/peers in its own environment, which is installed beforehand."""
    uv, path = str(ROOT / ".tools/bin/uv"), str(ROOT / "benchmarks/peers" / script)
    subprocess.run([uv, "sync", "--quiet", "--compile-bytecode", "--script", path], check=True)
    python = subprocess.run([uv, "python", "find", "--script", path], check=True, capture_output=True, text=True)
    return [python.stdout.strip(), path]


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def generated(work: Path, script: str, records: int, seed: int = 2) -> Path:
    """The Parquet file that a generator in benchmarks/peers makes, kept for later runs in the same work folder."""
    path = work / f"{script}-{records}-{seed}.parquet"
    if not path.exists():
        subprocess.run([*peer(f"{script}.py"), str(records), path, str(seed)], check=True)
    return path


@contextlib.contextmanager
def command_line(
    description: str | None, cases: Sequence[Callable[[Any], None]], **defaults: Any
) -> Iterator[argparse.Namespace]:
    """A benchmark's options: the `cases` chosen, a `work` folder, `repeats`, and one for each of `defaults`."""
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(by_name)}; by default all")
    parser.add_argument("--work", type=Path, help="a folder in which to keep the inputs between runs")
    for name, default in {"repeats": 3, **defaults}.items():
        parser.add_argument(f"--{name}", type=Path if default is None else type(default), default=default)
    options = parser.parse_args()
    options.cases = [by_name[name] for name in options.cases or by_name]
    with contextlib.nullcontext(options.work) if options.work else tempfile.TemporaryDirectory() as work:
        options.work = Path(work).resolve()
        options.work.mkdir(parents=True, exist_ok=True)
        yield options


def measure(
    command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None, lines: int | None = None
) -> Timing:
    """The command must succeed, and print that many `lines` if they are given."""
    os.sync()  # No command should pay for writing out what the one before left.
    with tempfile.TemporaryFile() as output:
        cpu_before, started = _children_cpu(), time.perf_counter()
        process = psutil.Popen(command, cwd=cwd, env={**os.environ, **(env or {})}, stdout=output, stderr=output)
        peak, tree, samples = 0, [process], 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                # Finding children reads every process on the machine, so it is done less often.
                tree = tree if samples % 25 else [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in tree))
            samples += 1
            time.sleep(0.02)
        timing = Timing(time.perf_counter() - started, _children_cpu() - cpu_before, peak / 1e6)
        output.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} exited with {process.returncode}:\n{output.read().decode()[-4000:]}")
        if lines is not None and (printed := sum(1 for _ in output)) != lines:
            raise RuntimeError(f"{command} printed {printed:,} lines, not {lines:,}")
    return timing


def compare(title: str, contenders: Mapping[str, Callable[[], Timing]], repeats: int = 3) -> dict[str, Timing]:
    """Run the contenders in turn, and print each one's medians and its time as a multiple of the first's."""
    rounds = [{name: contender() for name, contender in contenders.items()} for _ in range(repeats)]
    medians = {name: median([timings[name] for timings in rounds]) for name in contenders}
    first = next(iter(medians.values()))
    print(f"{title} (median of {repeats})")
    for name, timing in medians.items():
        print(f"  {name:<34}{timing} {timing.seconds / first.seconds:6.2f}x", flush=True)
    return medians


def median(timings: Sequence[Timing]) -> Timing:
    return Timing(*(statistics.median(column) for column in zip(*(vars(t).values() for t in timings), strict=True)))


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system
