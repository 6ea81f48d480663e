"""An Apache Spark cluster, reached through Spark Connect. Start with `backend`.

The embedded engine and executors import parts of this package, so this file only prepares the way for pyspark.
"""

import sys
import warnings

# pyspark takes a main module with no file, as under `python -c`, for its own doctests, and exits.
vars(sys.modules["__main__"]).setdefault("__file__", None)
# No result passes through pandas, and a failure that pyspark warns of is also raised.
warnings.filterwarnings("ignore", r"PySpark does not yet fully support pandas|\[RETRIES_EXCEEDED\]")
