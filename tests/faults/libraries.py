"""What the fork server imports, once, so that each `seamline` process forked from it starts at once.

Nothing here may use delta-rs, polars or Sail: their threads would not survive the fork.
"""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path

# A tiny project gains nothing from threads that spin.
os.environ.update(OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="2", TOKIO_WORKER_THREADS="2")

from numba.core.dispatcher import Dispatcher

from seamline.config.project import Project
from seamline.runner.steps import _FETCHES, _FUNCTIONS
from seamline_airflow.connections.lookup import find_connection

find_connection("api")


def _polars_has_threads():
    return any(name.read_text().startswith(("polars-0", "tokio")) for name in Path("/proc/self/task").glob("*/comm"))


for name in (
    *_FUNCTIONS.values(),
    *_FETCHES.values(),
    "seamline.export.posting",
    "seamline.sql.embedded",
    "seamline.stores.buckets",
    "seamline.stores.sftp",
    "seamline_airflow.connections.s3",
    "seamline_airflow.connections.sftp",
    "seamline_cli.main",
    "grpc._channel",
    "nicknames",
    "phonenumbers",
    "pyarrow.pandas_compat",
    "pyspark.sql.pandas.types",
    "tests.faults.victim",
):
    import_module(name.partition(":")[0])
    assert not _polars_has_threads(), f"importing {name} runs polars: do that inside a function"

Project.model_rebuild(force=True)
for module in [module for name, module in sys.modules.items() if name.startswith("seamline.stitch")]:
    for kernel in vars(module).values():
        if isinstance(kernel, Dispatcher) and hasattr(kernel._cache, "_cache_file"):
            for signature, *_ in kernel._cache._cache_file._load_index():
                kernel.compile(signature)
gc.freeze()
