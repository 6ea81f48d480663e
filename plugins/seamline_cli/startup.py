"""Start-up savings that only a process of our own may make. Together they are a tenth of a large load."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_ONE_HEAP_FOR_POLARS = "narenas:1,oversize_threshold:0,background_thread:true,dirty_decay_ms:{},muzzy_decay_ms:0"


def tune_process() -> None:
    # Imports make a quarter of a million objects and little garbage.
    gc.set_threshold(500_000, 20, 100)
    # Nor need they be collected at exit, which takes a third of a short command's time.
    atexit.register(gc.freeze)
    # Nothing here multiplies matrices, and OpenBLAS's idle threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Looking for them reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")


@contextmanager
def leaving_quickly() -> Iterator[None]:
    """After a success, once threads have ended and exit handlers have run, do not take every module apart."""
    succeeded = False

    @atexit.register  # Before the libraries register theirs, so it runs after them.
    def leave() -> None:
        if succeeded:
            with suppress(OSError, ValueError):  # Python then reports the output that was lost.
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(0)

    try:
        yield
    except SystemExit as stop:
        succeeded = not stop.code
        raise


def hoard_no_memory(keep_ms: int = 1000, *, arrow_too: bool = False) -> None:
    """Each allocator would keep freed memory for each thread: a fifth of Stitch's peak. Call before importing them.

    A load must leave Arrow its own: glibc seldom reuses aligned blocks, so its heap grows with a wide file's rows.
    """
    if platform.libc_ver()[0] == "glibc":
        # One heap, which keeps enough that each batch need not have the system clear new pages for it.
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 128 << 20)):
            ctypes.CDLL(None).mallopt(option, value)
        if arrow_too:
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        # Not a default: a parent process that has imported polars passes its own value on.
        os.environ["_RJEM_MALLOC_CONF"] = _ONE_HEAP_FOR_POLARS.format(keep_ms)


@cache
def start_arrow_without_pandas() -> None:
    """pyarrow imports pandas on first use, to recognise its types. Finding it absent, it tries again only at need."""
    import pyarrow as pa

    hiding = _HidePandas()
    sys.meta_path.insert(0, hiding)
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(hiding)


class _HidePandas:
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(name=fullname)
