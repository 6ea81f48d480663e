"""An Apache Spark cluster, reached through Spark Connect. Start with `frames`.

The embedded engine and executors import parts of this package, so this file only prepares the way for pyspark.
"""

import sys
import warnings

# pyspark takes a main module with no file, as under `python -c`, for its own doctests, and exits.
vars(sys.modules["__main__"]).setdefault("__file__", None)
# About pandas, which no result passes through, and about failures that are raised too.
warnings.filterwarnings("ignore", r"PySpark does not yet fully support pandas|\[RETRIES_EXCEEDED\]")
