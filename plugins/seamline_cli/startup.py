"""Start-up savings that only a process of our own may make. Together they are a tenth of a large load."""

import atexit
import gc
import os
import sys
from importlib.abc import MetaPathFinder


def tune_process() -> None:
    # Imports make many objects and little garbage.
    gc.set_threshold(200_000, 50, 100)
    # Nor need they be collected at exit, which takes a third of a short command's time.
    atexit.register(gc.freeze)
    # Nothing here multiplies matrices, and OpenBLAS's idle threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def start_arrow_without_pandas() -> None:
    """pyarrow imports pandas on first use, to recognise its types. Finding it absent, it tries again only at need."""
    import pyarrow as pa

    hiding = _HidePandas()
    sys.meta_path.insert(0, hiding)
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(hiding)


class _HidePandas(MetaPathFinder):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(name=fullname)
