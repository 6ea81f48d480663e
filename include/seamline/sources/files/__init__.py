"""Files that other systems drop in a folder, a bucket or an SFTP server."""

from seamline.sources import Source
from seamline.sources.files.settings import DropCourier

SOURCE = Source(
    DropCourier,
    title="File drop",
    label="drop",
    wait="seamline.sources.files.listing:wait",
    fetch="seamline.sources.files.fetch:fetch",
)
