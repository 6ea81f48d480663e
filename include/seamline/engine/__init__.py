"""Work on rows that need not fit in memory, written once for both back ends.

A step chains polars kernels over `Rows`, or runs stages over shards. The local back end runs them in this process and
spills to disk; the Spark one runs the very same kernels in its executors. A kernel is pickled for that, so it must not
close over `Rows`, a Table or a Store.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from seamline.context import Context
from seamline.engine.local import EmbeddedEngine, hand_over
from seamline.engine.rows import Engine, Kept, OpenLake, Rows, scan
from seamline.engine.shuffle import Frames

__all__ = ["EmbeddedEngine", "Engine", "Frames", "Kept", "OpenLake", "Rows", "hand_over", "open_engine", "scan"]


@contextmanager
def open_engine(context: Context) -> Iterator[Engine]:
    """The project's engine. A cluster is not reached until there is work for it."""
    with ExitStack() as stack:
        if context.project.on_cluster:
            from seamline.engine.spark.backend import ClusterEngine

            yield ClusterEngine(context, stack)
        else:
            yield EmbeddedEngine(context.lake.store, stack)
