"""Tries each property on fresh seeds: python -m tests.fuzz [--minutes 5] [--only NAME] [--seed N]"""

import argparse
import random
import sys
import time
import traceback
from collections import Counter

from tests.fuzz.properties import PROPERTIES, check


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--minutes", type=float, default=5, help="of CPU time, shared evenly")
    options.add_argument("--only", default="", help="a part of the names of the properties to try")
    options.add_argument("--seed", type=int, help="repeat one case")
    given = options.parse_args()
    names = [name for name in PROPERTIES if given.only in name]
    if given.seed is not None:
        for name in names:
            check(name, given.seed)
        return 0
    faults = Counter()
    for name in names:
        until, cases = time.process_time() + given.minutes * 60 / len(names), 0
        while time.process_time() < until:
            seed, cases = random.getrandbits(32), cases + 1
            try:
                check(name, seed)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # A panic in polars is no Exception.
                frames = traceback.extract_tb(error.__traceback__)
                kind = (name, type(error), frames[-1].filename, frames[-1].lineno)
                faults[kind] += 1
                if faults[kind] == 1:
                    print(f"FAILED --only {name} --seed {seed}", *traceback.format_list(frames[-2:]), sep="\n")
                    print(f"{error!r:.600}", flush=True)
        print(f"{name}: {cases:,} cases, {sum(n for kind, n in faults.items() if kind[0] == name)} failed", flush=True)
    return bool(faults)


sys.exit(main())
