"""Folders, buckets and SFTP servers behind one interface."""

from pathlib import Path

from seamline.config.locations import Location
from seamline.connections import Connections
from seamline.stores.base import Entry, Store
from seamline.stores.folder import FolderStore

__all__ = ["Entry", "Store", "open_store"]


def open_store(
    location: Location, connections: Connections, *, rename: bool = True, writer: str = "", private: bool = False
) -> Store:
    """The store at a location.

    Without `rename`, an SFTP upload goes straight to its final name, for servers that move or forbid others.
    `writer` names a caller of which only one runs at a time, so that `discard_unfinished` can find what it left.
    In a `private` folder, only the owner can read what is written, whatever the umask.
    """
    if location.scheme == "file":
        return FolderStore(Path(location.path), writer=writer, private=private)
    if location.scheme == "sftp":
        from seamline.stores.sftp import SftpStore

        return SftpStore(location, connections, rename=rename, writer=writer)
    from seamline.stores.buckets import BUCKET_STORES

    return BUCKET_STORES[location.scheme](location, connections)
