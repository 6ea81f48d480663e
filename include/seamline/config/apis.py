"""Couriers that ask an HTTP API. No message here quotes a URL, since its query may hold a key."""

import json
import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from seamline.config.base import ConnectionName, Duration, Model, Texts
from seamline.config.courier_base import PullCourier
from seamline.config.locations import is_loopback
from seamline.config.pgp import Decryption
from seamline.config.reading import Reading
from seamline.config.templates import SAMPLE_DAY, has_placeholders, render

_SECRET_HEADER = re.compile(r"authorization|cookie|api-?key|token|secret", re.I)


def is_private(url: str) -> bool:
    """Whether what is sent to the URL is encrypted, or never leaves this machine."""
    parts = urlsplit(url)
    return parts.scheme == "https" or is_loopback(parts.hostname or "")


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Parameters or a body, with every text in them changed. YAML's dates count as text."""
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    if isinstance(value, date):
        return value.isoformat()
    return change(value) if isinstance(value, str) else value


def as_sent(value: Any) -> str:
    """In a query or a header, what is not text is spelled as JSON spells it."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def fill(text: str, day: Any) -> str:
    """Only the placeholders are rendered, since JSON and GraphQL have double braces of their own."""
    return re.sub(r"\{\{[^{}]*\}\}", lambda placeholder: render(placeholder[0], {"day": day}), text)


def _templated(value: Any) -> Any:
    map_texts(value, lambda text: fill(text, SAMPLE_DAY))
    return map_texts(value, str)


def _url(url: str) -> str:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or re.search(r"[\s{]", parts.netloc):
        raise ValueError("this is not a valid URL. Write it like https://api.example.com/reviews.")
    if "@" in parts.netloc:
        raise ValueError("the URL must hold no login. Put that in an Airflow connection, and name it under `auth`.")
    render(url, {"day": SAMPLE_DAY})
    return url


def _headers(headers: dict[str, Any]) -> dict[str, str]:
    for name, value in headers.items():
        if _SECRET_HEADER.search(name):
            raise ValueError(f"`{name}` is a credential. Put it in an Airflow connection, named under `auth`.")
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[!-~][ -~]*", str(value)):
            raise ValueError(f"the header `{name}` cannot be sent. Write its name and value as one line of ASCII.")
    return {name: as_sent(value) for name, value in map_texts(headers, str).items()}


def _upper(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


ApiUrl = Annotated[str, AfterValidator(_url)]
Values = Annotated[dict[str, Any], AfterValidator(_templated)]
Headers = Annotated[dict[str, Any], AfterValidator(_headers)]
Start = Annotated[str | int | None, BeforeValidator(_templated)]


class Auth(Model):
    type: Literal["basic", "bearer", "api_key", "oauth2"]
    """basic: the connection's login and password. bearer, api_key: its password. oauth2: its client id and secret."""
    connection: ConnectionName
    """The Airflow connection that holds the credentials."""
    header: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")] = "X-API-Key"
    """For api_key: the header that carries the key."""
    parameter: str | None = None
    """For api_key: the query parameter that carries the key, instead of a header."""
    token_url: ApiUrl | None = None
    """For oauth2: where client credentials are exchanged for a token."""
    scopes: Texts = ()
    """For oauth2: the scopes to ask for."""
    client_in: Literal["header", "body"] = "header"
    """For oauth2: where the token request carries the client's id and secret."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type == "oauth2" and not self.token_url:
            raise ValueError("`oauth2` needs a `token_url`. Add it.")
        for kind, keys in (("api_key", {"header", "parameter"}), ("oauth2", {"token_url", "scopes", "client_in"})):
            if self.type != kind and (stray := sorted(keys & self.model_fields_set)):
                raise ValueError(f"`{stray[0]}` belongs to `type: {kind}`. Remove it.")
        return self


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
    kind: ClassVar[str] = "api"

    url: ApiUrl
    """The API's https:// URL. Here, and in `parameters` and `body`, {{day|format:'yyyy-MM-dd'}} is the date."""
    method: Annotated[Literal["GET", "POST"], BeforeValidator(_upper)] = "GET"
    """The request's method."""
    parameters: Values = {}
    """Query parameters."""
    headers: Annotated[Values, AfterValidator(_headers)] = {}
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
    pgp: Decryption | None = None
    """The key that decrypts the reply."""
    read: Reading = Field(default_factory=Reading)
    """For a `raw` courier with `paging`: where a page's rows are. Otherwise it is the feed that has `read`."""

    @property
    def is_incremental(self) -> bool:
        return self.incremental is not None

    @property
    def is_dated(self) -> bool:
        return has_placeholders(json.dumps([self.url, self.parameters, self.headers, self.body]))

    @property
    def question(self) -> tuple[Any, ...]:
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
