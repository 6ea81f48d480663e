"""Couriers: the places that data comes from. A courier's keys tell which kind it is."""

import difflib
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import model_validator

from seamline.config.apis import ApiCourier
from seamline.config.base import ClockTime, Duration, OneOf
from seamline.config.courier_base import BaseCourier
from seamline.config.databases import DatabaseCourier
from seamline.config.locations import Url
from seamline.config.pgp import Decryption
from seamline.config.streams import StreamCourier


class DropCourier(BaseCourier):
    kind: ClassVar[str] = "drop"

    url: Url
    """A folder, or s3://CONN@bucket/path, abfs://CONN@container/path, gs://CONN@bucket/path, sftp://CONN@/path."""
    pgp: Decryption | None = None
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


AnyCourier = DropCourier | ApiCourier | DatabaseCourier | StreamCourier
_BY_KEY: dict[str, type[AnyCourier]] = {"database": DatabaseCourier, "stream": StreamCourier}


def model_of(raw: Any) -> type[AnyCourier]:
    """The kind of courier that a section of the project file means, even if it has faults."""
    section = raw if isinstance(raw, dict) else {}
    if "url" in section:
        return ApiCourier if str(section["url"]).lower().startswith(("http://", "https://")) else DropCourier
    close = (match for key in section for match in difflib.get_close_matches(str(key), _BY_KEY, cutoff=0.75))
    return _BY_KEY.get(next(close, ""), DropCourier)


Courier = Annotated[AnyCourier, OneOf(model_of, lambda: {each.kind: each for each in get_args(AnyCourier)})]
