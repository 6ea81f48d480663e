"""Files that other systems drop in a folder, a bucket or an SFTP server."""

from datetime import timedelta
from typing import Self

from pydantic import Field, model_validator

from seamline.config.base import ClockTime, Duration
from seamline.config.couriers import Courier, Source
from seamline.config.feeds import Feed, Input
from seamline.config.locations import Location, Url
from seamline.config.pgp import Decryption
from seamline.config.project import Project


class DropCourier(Courier):
    url: Url
    """A folder, or s3://CONN@bucket/path, abfs://CONN@container/path, gs://CONN@bucket/path, sftp://CONN@/path."""
    decryption: Decryption | None = Field(default=None, alias="pgp")
    """The key that decrypts this courier's files."""
    wait: Duration = timedelta()
    """How long to wait for late files. By default a run looks once."""
    cutoff: ClockTime | None = None
    """Wait for late files until this time, like "06:00". A time before the scheduled start is the next day's."""
    poll: Duration = timedelta(seconds=30)
    """How often to look while waiting."""
    settle: Duration = timedelta()
    """Take a file only once its size and time have stayed the same for this long."""

    @model_validator(mode="after")
    def _check_patience(self) -> Self:
        if self.wait and self.cutoff:
            raise ValueError("`wait` and `cutoff` both say how long to wait. Remove one.")
        return self

    @property
    def pgp(self) -> Decryption | None:
        return self.decryption

    @property
    def drop_url(self) -> Location:
        return self.url

    @property
    def transport(self) -> str:
        return self.url.scheme

    @classmethod
    def check_input(cls, feed: Feed, source: Input) -> None:
        if not source.files:
            raise ValueError(f"this needs `files`, because the courier `{source.courier}` is a file drop. Add it.")


def drop_settings(project: Project, courier: str) -> DropCourier:
    settings = project.couriers[courier]
    assert isinstance(settings, DropCourier)
    return settings


SOURCE = Source(
    DropCourier,
    title="File drop",
    label="drop",
    wait="seamline.sources.files.listing:wait",
    fetch="seamline.sources.files.fetch:fetch",
    earlier_days="seamline.sources.files.earlier_days:earlier_days",
)
