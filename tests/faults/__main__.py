"""Injects seeded faults into real `seamline` processes: `python -m tests.faults --help`. It needs Linux."""

import argparse
import multiprocessing
import sys
from collections import Counter
from multiprocessing.connection import wait

import tests.conftest  # noqa: F401 - it keeps every client on this machine
from tests.faults.injection import KINDS
from tests.faults.reference import STEPS
from tests.faults.trial import Verdict, work

_LAYOUTS = ("folders", "servers", "bucket")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=500, help="how many (default: 500)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--seed", type=int, nargs="+", help="repeat only these seeds")
    parser.add_argument("--jobs", type=int, default=1, help="how many to run at once (default: 1)")
    parser.add_argument("--no-bucket-lake", action="store_true", help="leave out the slowest layout")
    options = parser.parse_args()
    seeds = options.seed or range(options.first, options.first + options.faults)
    layouts = _LAYOUTS[:2] if options.no_bucket_lake else _LAYOUTS

    verdicts, seconds = [], 0
    for message in _messages(seeds, layouts, options.jobs):
        if isinstance(message, Verdict):
            verdicts.append(message)
            outcome = f"FAILED\n{message.failure}\n" if message.failure else f"ok ({message.ending})"
            print(
                f"seed {message.seed}: {message.kind} in {message.step} ({message.where}): {outcome}", file=sys.stderr
            )
        else:
            seconds += message
    failed = sorted(set(seeds) - {verdict.seed for verdict in verdicts if not verdict.failure})
    print(_table(verdicts))
    print(f"\n{len(seeds) - len(failed)} of {len(seeds)} faults passed, in {seconds:,.0f} s of CPU.")
    if failed:
        again = " ".join(["--no-bucket-lake"] * options.no_bucket_lake + ["--seed", *map(str, failed[:20])])
        sys.exit(f"To repeat the first that did not: python -m tests.faults {again}")


def _messages(seeds, layouts, jobs):
    context, readers = multiprocessing.get_context("spawn"), []
    for job in range(min(jobs, len(seeds))):
        reader, writer = context.Pipe(duplex=False)
        context.Process(target=work, args=(seeds[job::jobs], layouts, writer)).start()
        writer.close()
        readers.append(reader)
    while readers:
        for reader in wait(readers):
            try:
                yield reader.recv()
            except EOFError:
                readers.remove(reader)


def _table(verdicts):
    """In Markdown: how many passed, by kind and step."""
    tried, passed = Counter(), Counter()
    for verdict in verdicts:
        cells = [(kind, step) for kind in (verdict.kind, "all") for step in (verdict.step, "all")]
        tried.update(cells)
        passed.update(cells * (not verdict.failure))

    def cell(*place):
        return f"{passed[place]} of {tried[place]}" if passed[place] < tried[place] else str(tried[place] or "")

    steps = [*STEPS, "all"]
    rows = [[kind, *(cell(kind, step) for step in steps)] for kind in (*KINDS, "all")]
    return "\n".join(f"| {' | '.join(row)} |" for row in [["Fault", *steps], ["---", *["--:"] * len(steps)], *rows])


main()
