"""The places that exports are sent to. A package adds one through the entry-point group `seamline.destinations`."""

from seamline.config.base import ConnectionName, Model
from seamline.connections import Connections
from seamline.destinations.base import Batch, Destination, DestinationSettings, PrivateUrl
from seamline.errors import ConfigError, DataError, TransientError

__all__ = [
    "Batch",
    "ConfigError",
    "ConnectionName",
    "Connections",
    "DataError",
    "Destination",
    "DestinationSettings",
    "Model",
    "PrivateUrl",
    "TransientError",
]
