"""Settings of libraries and allocators, which only a process of our own may change."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_ONE_HEAP = "narenas:1,oversize_threshold:0,background_thread:true,dirty_decay_ms:{},muzzy_decay_ms:0"


def configure_libraries() -> None:
    # Nothing here multiplies matrices, and OpenBLAS's idle threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Looking for pydantic's plugins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")


def configure_allocators(keep_ms: int = 1000, *, arrow_too: bool = False) -> None:
    """Give each allocator one heap. Call this before importing polars or pyarrow.

    By default they keep freed memory for each thread, which is a fifth of Stitch's peak. `keep_ms` is how long polars
    and Arrow may keep it. `arrow_too` makes Arrow use glibc's heap, which does not suit a load: glibc seldom reuses
    aligned blocks, so the heap would grow with a wide file's rows.
    """
    if platform.libc_ver()[0] == "glibc":
        # The heap keeps enough that the system need not clear new pages for each batch.
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 128 << 20)):
            ctypes.CDLL(None).mallopt(option, value)
        if arrow_too or platform.machine() == "x86_64":  # Not all of Arrow's other builds have jemalloc.
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system" if arrow_too else "jemalloc")
        # Not a default: a parent process that has imported polars passes its own value on.
        os.environ["_RJEM_MALLOC_CONF"] = os.environ["JE_ARROW_MALLOC_CONF"] = _ONE_HEAP.format(keep_ms)
