"""Work on rows that need not fit in memory, written once for both engines.

A stage chains polars kernels over `Rows`. The embedded engine runs them here and spills to disk; a cluster runs the
very same kernels in its executors. A kernel is pickled for that, so it must not close over `Rows`, a Table or a Store.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from seamline.context import Context
from seamline.engine.base import Engine
from seamline.engine.local import EmbeddedEngine
from seamline.engine.rows import Frames, Kept, Rows

__all__ = ["EmbeddedEngine", "Engine", "Frames", "Kept", "Rows", "open_engine"]


@contextmanager
def open_engine(context: Context) -> Iterator[Engine]:
    """The project's engine. A cluster is not reached until there is work for it."""
    with ExitStack() as stack:
        if context.project.on_cluster:
            from seamline.engine.spark.backend import ClusterEngine

            yield ClusterEngine(context, stack)
        else:
            yield EmbeddedEngine(context.lake.store, stack)
