"""Couriers: the places that files are dropped."""

from datetime import timedelta

from seamline.config.base import Duration, Model
from seamline.config.locations import Url
from seamline.config.pgp import Decryption


class Courier(Model):
    url: Url
    """A folder, or s3://CONN@bucket/path, abfs://CONN@container/path, gs://CONN@bucket/path, sftp://CONN@/path."""
    pgp: Decryption | None = None
    """The key that decrypts this courier's files."""
    wait: Duration = timedelta()
    """How long to wait for late files. By default a run looks once."""
    poll: Duration = timedelta(seconds=30)
    """How often to look while waiting."""
    settle: Duration = timedelta()
    """Take a file only once its size and time have stayed the same for this long."""
