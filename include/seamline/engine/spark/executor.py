"""What every task does on an executor: unseal its function, run it, and let no customer's value into a failure."""

import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from seamline.engine.spark.sealing import KEY_FILE, seal, unseal
from seamline.errors import DataError, SeamlineError, TransientError
from seamline.outages import outage

FAILURE_MARK = "seamline-failure:"


class TaskError(Exception):
    """Carries one of our errors through Spark, which keeps only an exception's text."""


@cache
def session_key() -> bytes:
    from pyspark import SparkFiles  # The client has none.

    return Path(SparkFiles.get(KEY_FILE)).read_bytes()


def start(sealed: bytes) -> Callable[..., Iterator[pa.RecordBatch]]:
    """The task's function. It is unsealed at its first call, so that a failure to import is reported like any other."""
    task = TaskContext.get()
    assert task
    for library in ("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"):  # Each would take every core of the machine.
        os.environ.setdefault(library, str(task.cpus()))
    unsealed = cache(lambda: unseal(session_key(), sealed))

    def run(*inputs: Any) -> Iterator[pa.RecordBatch]:
        try:
            function, schema = unsealed()
            yield from _conformed(function(*inputs), schema)
            return
        except SeamlineError as error:
            failure = error
        except (GeneratorExit, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in polars is not an Exception.
            failure = outage(error) or _unexpected(error)
        # Outside the handler, so that the executor's log gets no chain of causes.
        sealed_failure = seal(session_key(), (type(failure), vars(failure)))
        raise TaskError(f"{failure} [{FAILURE_MARK}{sealed_failure.hex()}]")

    return run


def _conformed(results: Iterable[Any], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for rows in results:
        if len(rows):
            table = rows if isinstance(rows, pa.Table) else pa.table(rows)
            yield from table.select(schema.names).cast(schema).to_batches()


def _unexpected(error: BaseException) -> SeamlineError:
    frames = traceback.extract_tb(error.__traceback__)
    where = [frame for frame in frames if "seamline" in Path(frame.filename).parts[-4:]][-1]
    cause = f"a task failed with {type(error).__name__} at {Path(where.filename).name}:{where.lineno}"
    if isinstance(error, OSError | EOFError | MemoryError):
        return TransientError(cause, "Check the executors' memory and disks, and run again.")
    return DataError(f"{cause}; its message is not shown because it may quote a customer", "Please report this.")
