"""`seamline demo` with and without compiled kernels: python benchmarks/demo.py"""

import tempfile
from pathlib import Path

from harness import SEAMLINE, measure

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("first", "second"):
            timing = measure([*SEAMLINE, "demo", Path(scratch, name)], env={"NUMBA_CACHE_DIR": f"{scratch}/kernels"})
            print(f"The {name} demo after installing: {timing}")
