"""An HTTP endpoint that takes batches of rows as JSON."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from seamline.config.base import Duration, Model
from seamline.config.http import Auth, Headers
from seamline.destinations.base import Destination, DestinationSettings, PrivateUrl, require_private


class Http(Model):
    url: PrivateUrl
    """Where batches are posted."""
    auth: Auth | None = None
    """How to log in, as for an API courier."""
    headers: Headers = Field(default_factory=dict)
    """Further headers of each request. Credentials belong under `auth`."""
    format: Literal["json", "ndjson"] = "json"
    """A batch is one array of objects, or an object on each line."""
    rows: PositiveInt = 500
    """The most rows in a request."""
    megabytes: float = Field(default=1, gt=0, le=1000)
    """The greatest size of a request's body, in units of 1,000,000 bytes."""
    timeout: Annotated[Duration, Field(gt=timedelta())] = timedelta(minutes=15)
    """The longest that one batch may take, retries included."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.auth and self.auth.token_url:
            require_private(self.auth.token_url)
        return self


class HttpSettings(DestinationSettings):
    http: Http
    """An HTTP endpoint that takes batches of rows."""

    @property
    def address(self) -> str:
        return f"{self.http.url} {self.http.auth and self.http.auth.connection}"


DESTINATION = Destination(
    label="an HTTP endpoint",
    settings=HttpSettings,
    sender="seamline.destinations.http.sender:HttpSender",
    separate_targets=False,
)
