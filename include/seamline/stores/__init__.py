"""Folders, buckets and SFTP servers behind one interface."""

from pathlib import Path

from seamline.config.locations import Location
from seamline.connections import Connections
from seamline.stores.base import Entry, Store
from seamline.stores.folder import FolderStore

__all__ = ["Entry", "Store", "open_store"]


def open_store(location: Location, connections: Connections) -> Store:
    if location.scheme == "file":
        return FolderStore(Path(location.path))
    raise NotImplementedError
