"""Reads each file of a folder under a cap on memory and on CPU time, and prints how that ended: capped.py FOLDER"""

import json
import resource
import sys
import time
from pathlib import Path

import psutil

from seamline import limits
from seamline.config.pgp import Decryption
from seamline.config.reading import Reading
from seamline.errors import SeamlineError
from seamline.formats import delimited, excel, parquet  # noqa: F401 - their libraries do not count
from seamline.formats.records import avro, cbor  # noqa: F401
from seamline_cli.commands.read import open_rows

MEMORY = 1 << 30
CPU_SECONDS = 30
ALLOWANCE = limits.EXPANSION_ALLOWANCE


def cap(kind, value):
    resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))


def outcome(file, settings):
    # Most files that unpack too far are scaled down, since making them costs more than refusing them.
    limits.EXPANSION_ALLOWANCE = settings.pop("allowance", ALLOWANCE)
    key = Decryption(**settings.pop("pgp")) if "pgp" in settings else None
    try:
        with open_rows(file, Reading(**settings), (), key, file.parent) as stream:
            counts = [(rows.batch.num_rows, len(rows.bad)) for rows in stream]
    except SeamlineError as error:
        return str(error)
    return "{} rows, {} bad".format(*map(sum, zip(*counts, strict=True)))


def main(folder):
    cap(resource.RLIMIT_AS, psutil.Process().memory_info().vms + MEMORY)
    for name, settings in json.loads((folder / "cases.json").read_text()).items():
        cap(resource.RLIMIT_CPU, int(time.process_time()) + CPU_SECONDS)
        print(json.dumps([name, outcome(folder / name, settings)]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
