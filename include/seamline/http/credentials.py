"""A request's credentials: a login, an API key, or an OAuth2 token that is renewed before it expires."""

import json
import math
import re
import time
from base64 import b64encode
from collections.abc import Callable
from urllib.parse import quote_plus, urlencode

from seamline.config.http import Auth
from seamline.connections import Connections
from seamline.errors import ConfigError

PostForm = Callable[[str, dict[str, str], bytes], bytes]
"""Posts a body with headers to a URL, and returns the reply's body."""
_SHARE_OF_LIFE_USED = 0.9


class Credentials:
    def __init__(self, auth: Auth, connections: Connections, post: PostForm) -> None:
        self.auth = auth
        self._connections, self._post = connections, post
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
        reply = self._post(self.auth.token_url or "", headers, urlencode(form).encode())
        try:
            grant = json.loads(reply)
            return str(grant["access_token"] or ""), float(grant.get("expires_in") or math.inf)
        except (ValueError, TypeError, KeyError):
            raise self._unusable("was given no access token", "Check `token_url` and `scopes`.") from None

    def _unusable(self, cause: str, remedy: str) -> ConfigError:
        return ConfigError(f"the connection `{self.auth.connection}` {cause}", remedy)


def _basic(login: str, password: str) -> str:
    return b64encode(f"{login}:{password}".encode()).decode()
