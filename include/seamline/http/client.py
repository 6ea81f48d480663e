"""Sends a request, following redirects and retrying until it is answered in full."""

import json
import math
import re
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.cookiejar import DefaultCookiePolicy
from io import BytesIO
from time import sleep
from typing import IO, NamedTuple
from urllib.parse import quote_plus, urlencode, urljoin, urlsplit

import requests

from seamline import limits
from seamline.config.http import Auth
from seamline.config.locations import is_loopback
from seamline.connections import Connections
from seamline.deadline import Deadline
from seamline.errors import ConfigError, TransientError
from seamline.http.failures import BusyError, RefusedError, answered, discreetly, host_of
from seamline.http.urls import holds, link_in_header, origin, with_parameters

_CHUNK = 1 << 20
_CONNECT_SECONDS = 30
_LONGEST_SILENCE = 600
"""The seconds to wait for more of a body that has begun."""
_MOST_REDIRECTS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60
_SHARE_OF_LIFE_USED = 0.9


@dataclass(frozen=True, repr=False)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    follows_redirects: bool = True


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    url: str
    """Where the redirects ended. Like `next_link`, it may hold a key."""
    next_link: str | None


class Client:
    """An HTTP session that sends credentials and headers only to the origin of `home`. Use it from one thread."""

    def __init__(
        self, home: str, auth: Auth | None, connections: Connections, deadline: Deadline, retries: int = 4
    ) -> None:
        self.requests = 0
        self.received = 0
        """The bytes received, before any decompression."""
        self._home, self.deadline, self._retries = home, deadline, retries
        self._credentials = Credentials(auth, connections, self._exchange) if auth else None
        self._session = requests.Session()
        self._session.auth = lambda request: request  # Or else ~/.netrc would log in.
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        self._session.headers["User-Agent"] = "Seamline"

    def close(self) -> None:
        self._session.close()

    def send(self, request: Request, into: IO[bytes]) -> Reply:
        """Leave a 2xx reply's whole body in `into`, rewound. Other statuses are RefusedError or TransientError."""
        failures, is_renewed = 0, False
        while True:
            try:
                return self._follow(request, into)
            except RefusedError as refusal:
                if refusal.status != 401 or is_renewed or not self._credentials:
                    raise
                self._credentials.forget()
                is_renewed = True
            except BusyError as failure:
                self._pause(failure, failures)
                failures, is_renewed = failures + 1, False

    def _pause(self, failure: BusyError, earlier_failures: int) -> None:
        seconds = max(failure.retry_after, min(_FIRST_PAUSE * 2**earlier_failures, _LONGEST_PAUSE))
        if seconds >= self.deadline.left():
            cause = f"{failure.cause}, and waiting {seconds:,.0f} s to ask again would pass the `timeout`"
            raise TransientError(cause, "Run again later.") from None
        if earlier_failures >= self._retries:
            attempts = f", {earlier_failures + 1} times" if earlier_failures else ""
            raise TransientError(failure.cause + attempts, failure.remedy) from None
        sleep(seconds)

    def _follow(self, request: Request, into: IO[bytes]) -> Reply:
        is_home = True
        for _ in range(_MOST_REDIRECTS):
            is_home &= origin(request.url) == origin(self._home)
            sent = self._with_credentials(request) if is_home else self._without_credentials(request)
            reply = self._exchange(sent, into)
            if reply.status < 300:
                return reply
            with discreetly(request.url):
                request = replace(request, url=urljoin(request.url, link_in_header(reply.headers["Location"])))
            if reply.status not in (307, 308):
                request = replace(request, method="GET", body=None)
        raise ConfigError(f"{host_of(self._home)} redirects over {_MOST_REDIRECTS} times", "Check the `url`.")

    def _with_credentials(self, request: Request) -> Request:
        if not self._credentials:
            return request
        url = with_parameters(request.url, self._credentials.parameters())
        return replace(request, url=url, headers={**request.headers, **self._credentials.headers()})

    def _without_credentials(self, request: Request) -> Request:
        if origin(self._home)[0] == "https" != origin(request.url)[0]:
            cause = f"{host_of(self._home)} leads on to {host_of(request.url)} without encryption"
            raise ConfigError(cause, "Ask its owner for links that use https://.")
        # A server that builds a link from the query that it was sent copies the API key into it.
        url = request.url
        keys = self._credentials.parameters() if self._credentials else {}
        for name, key in keys.items():
            url = with_parameters(url, {name: None}) if holds(url, key) else url
            if holds(url, key):
                cause = f"{host_of(self._home)} leads on to {host_of(url)} with the API key in the link"
                raise ConfigError(cause, "Check the key and the `url`: this may be a login page.")
        headers = {name: value for name, value in request.headers.items() if name.lower() in ("accept", "content-type")}
        return replace(request, url=url, headers=headers)

    def _exchange(self, request: Request, into: IO[bytes]) -> Reply:
        left = self.deadline.left()
        self.requests += 1
        # A request to this machine may be unencrypted, so it must not go through a proxy.
        host = urlsplit(request.url).hostname or ""
        with (
            discreetly(request.url),
            self._session.request(
                request.method,
                request.url,
                headers=dict(request.headers),
                data=request.body,
                timeout=(min(left, _CONNECT_SECONDS), left),
                allow_redirects=False,
                stream=True,
                proxies={"no_proxy": host} if is_loopback(host) else {},
            ) as response,
        ):
            if not (response.is_redirect and request.follows_redirects):
                _check_status(request.url, response)
                self._download(response, into)
            links = (link["url"] for rel, link in response.links.items() if "next" in rel.lower().split())
            return Reply(response.status_code, response.headers, request.url, next(map(link_in_header, links), None))

    def _download(self, response: requests.Response, into: IO[bytes]) -> None:
        into.seek(0)
        into.truncate()
        expansion = limits.Expansion(response.raw.tell)
        try:
            # `read` would wait for a whole chunk, however slowly it trickled in.
            while chunk := response.raw.read1(_CHUNK, decode_content=True):
                into.write(chunk)
                expansion.check(into.tell())
                if isinstance(into, BytesIO):
                    limits.check_page(into.tell())
                left = self.deadline.left()
                if socket := getattr(response.raw.connection, "sock", None):
                    socket.settimeout(min(left, _LONGEST_SILENCE))
        finally:
            self.received += response.raw.tell() or into.tell()  # urllib3 does not count a chunked body.
        into.seek(0)


def _check_status(url: str, response: requests.Response) -> None:
    status, retry_after = response.status_code, response.headers.get("Retry-After", "")
    if status in (408, 425, 429) or (status >= 500 and status != 501) or (status == 403 and retry_after):
        raise BusyError(answered(url, status), _seconds(retry_after))
    if status in (401, 403):
        raise RefusedError(url, status, "Check `auth`, and the credentials in its connection.")
    if status >= 300:
        raise RefusedError(url, status, "Check the `url`, and what is sent to it.")


def _seconds(retry_after: str) -> float:
    if retry_after.strip().replace(".", "", 1).isdecimal():
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except ValueError:
        return 0
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()


class Credentials:
    """What a connection adds to each request. An OAuth token is renewed shortly before it expires."""

    def __init__(self, auth: Auth, connections: Connections, exchange: Callable[[Request, IO[bytes]], Reply]) -> None:
        self.auth, self._connections, self._exchange = auth, connections, exchange
        self._secret = ""
        self._expires = -math.inf

    def forget(self) -> None:
        """Log in afresh next time: a token may have been revoked, or the connection given a new one."""
        self._expires = -math.inf

    def headers(self) -> dict[str, str]:
        if self.auth.type == "api_key":
            return {} if self.auth.parameter else {self.auth.header: self._current()}
        return {"Authorization": f"{'Basic' if self.auth.type == 'basic' else 'Bearer'} {self._current()}"}

    def parameters(self) -> dict[str, str]:
        return {self.auth.parameter: self._current()} if self.auth.parameter else {}

    def _current(self) -> str:
        if (now := time.monotonic()) >= self._expires:
            secret, life = self._log_in()
            if not re.fullmatch(r"[ -~]+", secret):
                raise self._unusable("holds no key, or one that is not a line of ASCII", "Put it in its password.")
            self._secret, self._expires = secret, now + life * _SHARE_OF_LIFE_USED
        return self._secret

    def _log_in(self) -> tuple[str, float]:
        """The secret, and the seconds that it lasts."""
        login, password = self._connections.login(self.auth.connection)
        if self.auth.type in ("bearer", "api_key"):
            return password.strip(), math.inf
        if not login:
            raise self._unusable("has no login", "Put the user's name or the client's id there.")
        return (_basic(login, password), math.inf) if self.auth.type == "basic" else self._token(login, password)

    def _token(self, client: str, secret: str) -> tuple[str, float]:
        form = {"grant_type": "client_credentials"}
        if self.auth.scopes:
            form["scope"] = " ".join(self.auth.scopes)
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        if self.auth.client_in == "body":
            form |= {"client_id": client, "client_secret": secret}
        else:
            headers["Authorization"] = f"Basic {_basic(quote_plus(client), quote_plus(secret))}"
        request = Request("POST", self.auth.token_url or "", headers, urlencode(form).encode(), follows_redirects=False)
        try:
            self._exchange(request, reply := BytesIO())
            grant = json.load(reply)
            return str(grant["access_token"] or ""), float(grant.get("expires_in") or math.inf)
        except RefusedError as refusal:
            remedy = "Check the connection's client id and secret, and `token_url`, `scopes` and `client_in`."
            raise ConfigError(f"no token was granted: {refusal.cause}", remedy) from None
        except (ValueError, TypeError, KeyError):
            raise self._unusable("was given no access token", "Check `token_url` and `scopes`.") from None

    def _unusable(self, cause: str, remedy: str) -> ConfigError:
        return ConfigError(f"the connection `{self.auth.connection}` {cause}", remedy)


def _basic(login: str, password: str) -> str:
    return b64encode(f"{login}:{password}".encode()).decode()
