"""Compiles kernels once per installation, and runs them on every core."""

import hashlib
import re
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import polars as pl
import pyarrow as pa
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

Array = np.ndarray[Any, Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
CACHE_LINE = 64


def _version() -> str:
    """A digest of the modules that have kernels, and of those that they import.

    It goes into each kernel's name. Numba notices a change only in a kernel's own file, but kernels take code and
    constants from others.
    """
    folder = Path(__file__).parent.parent
    sources = {
        ".".join(path.relative_to(folder).with_suffix("").parts): path.read_bytes() for path in folder.rglob("*.py")
    }
    compiled = [name for name, source in sources.items() if re.search(rb"\n@(?:kernel|helper|inlined)\b", source)]
    imported = re.findall(rb"\nfrom seamline\.([\w.]+)", b"".join(sources[name] for name in compiled))
    names = sorted({*compiled, *map(bytes.decode, imported)} & sources.keys())
    return hashlib.sha256(b"".join(sources[name] for name in names)).hexdigest()


_VERSION = _version()


class _Cache(FunctionCache):
    """Numba's cache, except that loading a kernel does not first import the whole compiler.

    With `cache=True` that import adds a third of a second to every process, a tenth of stitching a million records.
    There is no public way to skip it, which is why numba's version is bounded.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self._load_overload(signature, context)  # type: ignore[no-untyped-call]


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It cannot allocate: its caller passes the arrays that it fills."""
    function.__qualname__ += f"_{_VERSION[:8]}"
    compiled = _compile(function)
    # The cache is beside the source, or else in the user's cache folder. With neither, each process compiles.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(_Function, compiled)


def helper(function: _Function) -> _Function:
    """Compile a function that only kernels call. It is inlined: a call would copy every array's description."""
    return cast(_Function, _compile(function, no_cpython_wrapper=True, forceinline=True))


def inlined(function: _Function) -> _Function:
    """As `helper`, for a function that returns a slice of an array, which a helper cannot."""
    return cast(_Function, _compile(function, inline="always"))


def _prefetch(_: Any, array: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(context.make_array(array)(context, builder, arguments[0]).data, cgutils.voidptr_t)
        read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [start.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.gep(start, [arguments[1]]), read, keep, data])

    return numba.void(array, numba.int64), generate


prefetch = cast(Callable[[Array, int], None], intrinsic(_prefetch))
"""In a kernel, starts loading one byte of an array, and those around it, into the processor's cache."""


def _word_at(_: Any, array: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(start, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(array, numba.int64), generate


word_at = cast(Callable[[Array, int], np.uint64], intrinsic(_word_at))
"""In a kernel, the eight bytes from one position of an array of bytes, the first being the lowest."""


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    # Counting references to arrays would double Stitch's time. The option that stops it has no public equal.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(**options)(function)


def read_only(array: Array) -> Array:
    """The array, made read-only. Numba compiles a kernel again for each mix of writable and read-only arguments."""
    array.flags.writeable = False
    return array


def in_parallel(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """The function's results, in the items' order. POLARS_MAX_THREADS limits the threads."""
    if isinstance(items, list) and len(items) == 1:
        return [function(items[0])]
    threads = pl.thread_pool_size()
    futures: list[Future[_Result]] = []
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            futures.append(pool.submit(function, item))
            # Items may be batches that are read as they are asked for, so only a few are taken ahead.
            while len(busy := [future for future in futures if not future.done()]) > threads:
                wait(busy, return_when=FIRST_COMPLETED)
        return [future.result() for future in futures]


def release_memory() -> None:
    """Return freed memory to the system: Arrow's allocator, and the C library's under numpy, each keep their own."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()


def slices(length: int, size: int) -> list[slice]:
    """Consecutive slices that cover `length` items; one even if there are none."""
    return [slice(start, min(start + size, length)) for start in range(0, max(length, 1), size)]
