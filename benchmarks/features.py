"""Every feature beside its baseline: on a small input, on the usual one, and on ten times that.

python benchmarks/features.py [CASE...] [--scale X] [--only TEXT] [--clock cpu] [--work DIR]

A case is a group of features. Among formats, loads, exports, stores and services, `--only` picks those with TEXT in
their names. On a busy machine use `--clock cpu`. Stitch's peer is in stitch.py, and a whole night's in night.py.
"""

import sys
import time
from importlib import import_module

from groups.bench import Bench
from groups.table import table
from harness import command_line

GROUPS = ("start", "formats", "loads", "exports", "stores", "services", "commands", "days", "endpoint", "dag")


def main() -> int:
    groups = [getattr(import_module(f"groups.{name}"), name) for name in GROUPS]
    with command_line(__doc__, groups, repeats=1, scale=1.0, only="", clock="wall") as options:
        bench = Bench(options.work, options.scale, options.only, options.repeats)
        for group in options.cases:
            started = time.monotonic()
            with bench.noting_failure(group.__name__):
                group(bench)
            print(f"The group `{group.__name__}` took {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(table(bench.results, "cpu_seconds" if options.clock == "cpu" else "seconds"))
    if bench.failed:
        print(f"\nFailed: {'; '.join(bench.failed)}")
    return bool(bench.failed)


if __name__ == "__main__":
    sys.exit(main())
