"""Sources: the plugins that bring data into the lake. These names are all that a source of your own needs.

Importing this package, or a source's own `__init__` with its settings, imports no data library.
"""

from seamline.config.base import ConnectionName, Duration, Model, ProjectPath
from seamline.config.couriers import PullCourier, Source
from seamline.errors import ConfigError, DataError, TransientError
from seamline.sources.pull import Pull

__all__ = [
    "ConfigError",
    "ConnectionName",
    "DataError",
    "Duration",
    "Model",
    "ProjectPath",
    "Pull",
    "PullCourier",
    "Source",
    "TransientError",
]
