"""The code that runs on Spark's executors. It does not import the client.

Everything that goes to executors or comes back is sealed: encrypted with a key that lasts as long as the session. The
key travels as a file of the session and the sealed code in plans, so neither a plan nor a disk gives a secret away.
"""

import os
import secrets
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark import TaskContext, cloudpickle

from seamline.cipher import decrypt, encrypt
from seamline.config.locations import Location
from seamline.connections import Connections
from seamline.engine.rows import KeptBatch, OpenLake, gathered, packed
from seamline.engine.shuffle import BLOCK_BYTES, Block, Frames, Receiver, in_slices
from seamline.errors import ConfigError, DataError, SeamlineError, TransientError, outage
from seamline.lake.parts import Part, PartWriter, fresh_name
from seamline.lake.spill import encoded
from seamline.stores import Store, open_store

Batches = Iterator[pa.RecordBatch]
KEY_FILE = "seamline.key"
FAILURE_MARK = "seamline-failure:"
ANSWERS = pa.schema([("answer", pa.binary())])
_BLOCK = {"partition": pa.int32(), "topic": pa.string(), "sender": pa.int32(), "content": pa.binary()}
BLOCKS = pa.schema(_BLOCK | {"task": pa.int32(), "number": pa.int32()})
ORDER = ("topic", "task", "number")
"""Sorting a partition by these columns puts each topic's blocks back in the order sent."""
MARKER = ("int(id)", "''", "0", "x''", "-1", "0")
"""SQL for a block that sorts first. Each partition gets one, so that it knows its number and runs even if empty."""


class TaskError(Exception):
    """Carries one of our errors through Spark, which keeps only an exception's text."""


@dataclass(frozen=True)
class PortableStore:
    """A store with its credentials, in a form that a task can take along."""

    location: Location
    connections: Connections = field(compare=False)
    known_file: str
    """A file that is in the store. An executor that cannot see it has another folder under the same path."""
    name: str = field(default_factory=fresh_name)
    """Lets the tasks of one step, and only those, share a connection."""

    @contextmanager
    def opened(self) -> Iterator[Store]:
        store = _connect(self)
        yield store
        store.sync()


@lru_cache(maxsize=2)
def _connect(portable: PortableStore) -> Store:
    store = open_store(portable.location, portable.connections, private=True)
    if portable.location.scheme == "file" and not store.stat(portable.known_file):
        remedy = "Mount it on every executor under the same path, or use a bucket."
        raise ConfigError("the cluster's executors cannot see this folder", remedy, file=str(portable.location))
    return store


def seal(key: bytes, value: Any) -> bytes:
    return encrypt(key, cloudpickle.dumps(value))


def unseal(key: bytes, sealed: bytes) -> Any:
    return cloudpickle.loads(decrypt(key, sealed))


def task_context() -> TaskContext:
    task = TaskContext.get()
    assert task, "this is not an executor"
    return task


@cache
def session_key() -> bytes:
    from pyspark import SparkFiles  # The client has none.

    return Path(SparkFiles.get(KEY_FILE)).read_bytes()


def start(sealed: bytes) -> Callable[[Batches], Batches]:
    """The task's function, wrapped so that no customer's value gets into a failure.

    It is unsealed at its first call, so that a failure to import is reported like any other.
    """
    for library in ("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"):  # Each would take every core of the machine.
        os.environ.setdefault(library, str(task_context().cpus()))
    unsealed = cache(lambda: unseal(session_key(), sealed))

    def run(batches: Batches) -> Iterator[pa.RecordBatch]:
        try:
            function, schema = unsealed()
            for rows in filter(len, function(batches)):
                yield from pa.table(rows).select(schema.names).cast(schema).to_batches()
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


def _unexpected(error: BaseException) -> SeamlineError:
    frames = traceback.extract_tb(error.__traceback__)
    where = [frame for frame in frames if "seamline" in Path(frame.filename).parts[-4:]][-1]
    cause = f"a task failed with {type(error).__name__} at {Path(where.filename).name}:{where.lineno}"
    if isinstance(error, OSError | EOFError | MemoryError):
        return TransientError(cause, "Check the executors' memory and disks, and run again.")
    return DataError(f"{cause}; its message is not shown because it may quote a customer", "Please report this.")


def for_items(items: Sequence[Any], function: Callable[[Any], Iterable[Any]], batches: Batches) -> Iterator[Any]:
    """The function's output for the items whose numbers the task is given."""
    for number in [number for batch in batches for number in batch[0].to_pylist()]:
        yield from function(items[number])


def answering(function: Callable[[Any], Any]) -> Callable[[Any], list[pa.Table]]:
    """A task's function that sends the function's result back, sealed, as one row of ANSWERS."""
    return lambda given: [pa.table([[seal(session_key(), function(given))]], ANSWERS)]


def writer(lake: OpenLake, folder: str, schema: pa.Schema, name: str = "") -> Callable[[Iterable[Any]], list[Part]]:
    """A task's function that writes batches as parts, whose names sort in the order of tasks."""
    job = name or fresh_name()

    def write(batches: Iterable[Any]) -> list[Part]:
        # Each attempt has names of its own, so a lost or a speculative one overwrites nothing.
        attempt = f"{job}-{task_context().partitionId():06}-{secrets.token_hex(4)}"
        with lake() as store, PartWriter(store, folder, schema, attempt) as parts:
            for batch in batches:
                parts.write(batch)
        return parts.parts

    return write


def send(blocks: Iterable[Block]) -> Iterator[pa.Table]:
    task = task_context().partitionId()
    numbered = ((*block, task, number) for number, block in enumerate(blocks))
    for rows in packed(numbered, lambda row: len(row[3]), BLOCK_BYTES):
        yield pa.table(list(map(list, zip(*rows, strict=True))), BLOCKS)


def receive(receiver: Receiver, batches: Batches) -> Iterable[object]:
    blocks = (Block(**row) for batch in batches for row in batch.select(Block._fields).to_pylist())
    marker = next(blocks, None)
    return receiver(marker.partition, blocks) if marker else ()


def keep(lake: OpenLake, folder: str, frames: Frames) -> list[KeptBatch]:
    """Write the rows under a folder of the lake, a file for each batch."""
    kept = []
    with lake() as store:
        for rows in (some for frame in gathered(frames, BLOCK_BYTES // 2) for some in in_slices(frame)):
            path = f"{folder}/{fresh_name()}.arrows"
            store.write_bytes(path, encoded(rows, "lz4"))
            kept.append(KeptBatch(len(rows), partial(_read, lake, path)))
    return kept


def _read(lake: OpenLake, path: str) -> pl.DataFrame:
    with lake() as store:
        return pl.read_ipc_stream(store.read_bytes(path))
