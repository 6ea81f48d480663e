"""Rows from an HTTP API. No message quotes a URL, whose query may hold a key."""

import json
import re
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from seamline.config.base import Duration, Model
from seamline.config.couriers import PullCourier, Source
from seamline.config.http import ApiUrl, Auth, check_headers, is_private, map_texts
from seamline.config.pgp import Decryption
from seamline.config.reading import Reading
from seamline.config.templates import SAMPLE_DAY, has_placeholders, render


def fill(text: str, day: Any) -> str:
    """Fill in the day. Only the placeholders are rendered, since JSON and GraphQL have double braces too."""
    return re.sub(r"\{\{[^{}]*\}\}", lambda placeholder: render(placeholder[0], {"day": day}), text)


def _templated(value: Any) -> Any:
    map_texts(value, lambda text: fill(text, SAMPLE_DAY))
    return map_texts(value, str)


def _upper(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


Values = Annotated[dict[str, Any], AfterValidator(_templated)]
Start = Annotated[str | int | None, BeforeValidator(_templated)]


class Paging(Model):
    type: Literal["page", "offset", "cursor", "link"]
    """page, offset: count up to an empty page. cursor: send back `next`. link: follow the Link header, or `next`."""
    parameter: str | None = None
    """The parameter that asks for a page. By default page, offset or cursor."""
    start: Start = None
    """Its first value. By default 1 for a page, 0 for an offset, and none for a cursor."""
    next: str | None = None
    """The field of a JSON reply, like meta.next, that holds the next cursor or link."""
    has_more: str | None = None
    """The field of a JSON reply that is false on the last page."""
    total: str | None = None
    """The field of a JSON reply, or the header, that states how many rows there are in all."""
    max_pages: PositiveInt = 100_000
    """Needing more pages than this is an error."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type == "cursor" and not self.next:
            raise ValueError("cursor paging needs `next`, the field of the reply that holds the cursor. Add it.")
        if self.type in ("page", "offset") and (self.next or isinstance(self.start, str)):
            raise ValueError(f"{self.type} paging counts from a whole number. Remove `next`, and check `start`.")
        if self.type == "link" and (self.parameter or self.start is not None):
            raise ValueError("link paging follows whole URLs. Remove `parameter` and `start`.")
        return self


class Incremental(Model):
    parameter: str
    """The parameter that asks for what has changed, like updated_since."""
    column: str | None = None
    """The rows' field, an ISO 8601 time or a number, whose greatest value is sent next time."""
    field: str | None = None
    """Instead of `column`: the field of the last JSON reply that is sent next time, like a sync token."""
    start: Start = None
    """What to send the first time. By default the parameter is left out."""
    overlap: Duration = timedelta(minutes=5)
    """How far before the greatest time to ask from, for rows that the API shows late."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.column) == bool(self.field):
            raise ValueError("the cursor is either a `column` of the rows or a `field` of the reply. Give exactly one.")
        return self


class ApiCourier(PullCourier):
    transport: ClassVar[str] = "http"
    # Whatever is sent to an API as it was written may be a key that belongs in a connection.
    hidden_keys: ClassVar[tuple[str, ...]] = ("parameters", "headers", "body", "paging.start", "incremental.start")

    url: ApiUrl
    """The API's https:// URL. Here, and in `parameters` and `body`, {{day|format:'yyyy-MM-dd'}} is the date."""
    method: Annotated[Literal["GET", "POST"], BeforeValidator(_upper)] = "GET"
    """The request's method."""
    parameters: Values = Field(default={})
    """Query parameters."""
    headers: Annotated[Values, AfterValidator(check_headers)] = Field(default={})
    """Headers that hold no secret."""
    body: Annotated[dict[str, Any] | list[Any] | str | None, AfterValidator(_templated)] = None
    """What a POST sends: text as it is, anything else as JSON. A paging or cursor parameter it names goes in it."""
    auth: Auth | None = None
    """How to log in."""
    paging: Paging | None = None
    """How to ask for every page."""
    incremental: Incremental | None = None
    """How to ask only for what has changed since the last load."""
    retries: Annotated[NonNegativeInt, Field(le=100)] = 4
    """How often to send a request again after a 429, a server's error or a broken connection."""
    decryption: Decryption | None = Field(default=None, alias="pgp")
    """The key that decrypts the reply."""
    read: Reading = Field(default_factory=Reading)
    """For a `raw` courier with `paging`: where a page's rows are. Otherwise it is the feed that has `read`."""

    @property
    def pgp(self) -> Decryption | None:
        return self.decryption

    @property
    def is_incremental(self) -> bool:
        return self.incremental is not None

    @property
    def is_dated(self) -> bool:
        return has_placeholders(json.dumps([self.url, self.parameters, self.headers, self.body]))

    @property
    def cursor_scope(self) -> tuple[Any, ...]:
        cursor = self.incremental and self.incremental.model_dump(exclude={"overlap"})
        return self.url, self.parameters, self.body, self.auth and self.auth.connection, cursor

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.body is not None and self.method != "POST":
            raise ValueError("only a POST has a `body`. Add `method: POST`.")
        if self.auth and not all(is_private(url) for url in (self.url, self.auth.token_url) if url):
            raise ValueError("http:// would send the credentials unencrypted. Use https://.")
        if self.pgp and (self.paging or self.incremental):
            raise ValueError("an encrypted reply cannot be searched for its pages or cursor. Ask for {{day}} instead.")
        if "read" in self.model_fields_set and not self.raw:
            raise ValueError("`read` is here only for a `raw` courier. Move it to the feed.")
        return self


SOURCE = Source(ApiCourier, "seamline.sources.api.download:pull_api", title="API")
