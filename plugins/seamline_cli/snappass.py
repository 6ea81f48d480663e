"""A client for SnapPass, through the forms that every release has. A link is itself a secret, so no error quotes it."""

import html
import re
from urllib.parse import urlsplit

import requests

from seamline.config.locations import is_loopback
from seamline.errors import ConfigError, DataError, TransientError

_TIMEOUT_SECONDS = 30
_SECRET = re.compile(r'<textarea[^>]*id="password-text"[^>]*>(.*?)</textarea>', re.DOTALL)


def share(server: str, secret: str, lifetime: str) -> str:
    """A link that shows the secret once."""
    response = _post(server.rstrip("/") + "/", {"password": secret, "ttl": lifetime})
    try:
        return str(response.json()["link"])
    except (ValueError, KeyError, TypeError):
        raise _not_snappass(response) from None


def receive(link: str) -> str:
    """The secret, which the server then forgets."""
    response = _post(link, {})
    if response.status_code == requests.codes.not_found:
        remedy = "Ask for a new one. If you did not use it, replace the secret."
        raise DataError("this link has expired or has been used", remedy)
    if not (match := _SECRET.search(response.content.decode(errors="replace"))):
        raise _not_snappass(response)
    return html.unescape(match[1])


def _post(url: str, form: dict[str, str]) -> requests.Response:
    try:
        parts = urlsplit(url)
        if parts.scheme != "https" and (parts.scheme != "http" or not is_loopback(parts.hostname or "")):
            raise ConfigError("a secret travels only over HTTPS", "Use an address that starts with https://.")
        # Following a redirect would send the secret somewhere that nobody named.
        headers = {"Accept": "application/json"}
        response = requests.post(url, form, headers=headers, timeout=_TIMEOUT_SECONDS, allow_redirects=False)
    except requests.exceptions.SSLError:
        remedy = "Check the address, or name your CA's file in REQUESTS_CA_BUNDLE."
        raise ConfigError("the SnapPass server's certificate is not trusted", remedy) from None
    except ValueError:
        raise ConfigError("this is not a valid address", "Copy it again.") from None
    except requests.RequestException:
        remedy = "Check the address, and try again."
        raise TransientError(f"cannot reach SnapPass at {parts.hostname}", remedy) from None
    if response.status_code >= requests.codes.server_error:
        raise TransientError(f"SnapPass failed with HTTP {response.status_code}", "Try again, or ask for a new link.")
    return response


def _not_snappass(response: requests.Response) -> ConfigError:
    return ConfigError(f"this does not answer as SnapPass does (HTTP {response.status_code})", "Check the address.")
