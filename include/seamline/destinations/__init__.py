"""The places that exports are sent to. A package adds one through the entry-point group `seamline.destinations`."""

from seamline.config.base import ConnectionName
from seamline.destinations.base import Batch, Destination, DestinationSettings, PrivateUrl

__all__ = ["Batch", "ConnectionName", "Destination", "DestinationSettings", "PrivateUrl"]
