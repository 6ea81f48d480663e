"""Destinations that take rows a batch at a time: DynamoDB, an HTTP endpoint and Segment."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from seamline.config.apis import ApiUrl, Auth, Headers, is_private
from seamline.config.base import ConnectionName, Duration, Model


def _private(url: str) -> str:
    if not url.lower().startswith(("https://", "http://")) or not is_private(url):
        raise ValueError("rows and credentials would cross the network unencrypted. Use an https:// URL.")
    if "{{" in url:
        raise ValueError("a destination's URL is not a template. Remove the placeholder.")
    return url


PrivateUrl = Annotated[ApiUrl, AfterValidator(_private)]


class DynamoDb(Model):
    connection: ConnectionName
    """An Airflow connection of type `aws`, with a `region_name`."""
    create: bool = False
    """Create missing tables, billed on demand, with the export's `key` as partition key and sort key."""


class Http(Model):
    url: PrivateUrl
    """Where batches are posted."""
    auth: Auth | None = None
    """How to log in, as for an API courier."""
    headers: Headers = {}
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
            _private(self.auth.token_url)
        return self


class Segment(Model):
    connection: ConnectionName
    """An Airflow connection whose password is the write key of a Segment source."""
    url: PrivateUrl = "https://api.segment.io/v1/batch"
    """Segment's batch endpoint, or another region's, or that of a service which speaks its API."""
