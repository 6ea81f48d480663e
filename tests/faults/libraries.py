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

import seamline
from seamline.config.project import Project
from seamline_airflow.connections.lookup import find_connection

find_connection("api")


def _is_safe_to_import(name):
    """Tried in a process of its own: a module that runs polars as it loads is left for each run to import."""
    if not (trial := os.fork()):
        try:
            import_module(name)
            threads = [file.read_text() for file in Path("/proc/self/task").glob("*/comm")]
            os._exit(any(thread.startswith(("polars-0", "tokio")) for thread in threads))
        finally:
            os._exit(1)
    return os.waitpid(trial, 0)[1] == 0


_LIBRARIES = (
    "deltalake",
    "grpc._channel",
    "nicknames",
    "phonenumbers",
    "polars",
    "pyarrow.pandas_compat",
    "pyspark.sql.pandas.types",
    "seamline_airflow.connections.s3",
    "seamline_airflow.connections.sftp",
    "sqlglot",
    "tests.faults.victim",
)
for name in _LIBRARIES:
    import_module(name)
_PACKAGE = Path(seamline.__file__).parent
for file in sorted(_PACKAGE.rglob("*.py")):
    name = ".".join(file.relative_to(_PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    if name not in sys.modules and _is_safe_to_import(name):
        import_module(name)

Project.model_rebuild(force=True)
gc.freeze()
