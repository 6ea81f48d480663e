"""HTTP failures, in our own words. A library's messages quote the URL, and a server's may quote anything."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http.client import responses
from urllib.parse import urlsplit

import requests
import urllib3

from seamline.errors import ConfigError, TransientError

_is_sending = ContextVar("is_sending", default=False)
for _name in ("urllib3.connection", "urllib3.connectionpool"):
    # These log whole URLs.
    logging.getLogger(_name).addFilter(lambda _: not _is_sending.get())


class RefusedError(ConfigError):
    """A status that asking again would not change."""

    def __init__(self, url: str, status: int, remedy: str) -> None:
        super().__init__(answered(url, status), remedy)
        self.status = status


class BusyError(TransientError):
    """A failure that is worth another attempt."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause, "Run again.")
        self.retry_after = retry_after


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def answered(url: str, status: int) -> str:
    return f"{host_of(url)} answered {status} {responses.get(status, '')}".strip()


@contextmanager
def discreetly(url: str) -> Iterator[None]:
    """Keep the URL, which may hold a key, out of the block's errors and out of urllib3's logs."""
    host, mark = host_of(url), _is_sending.set(True)
    try:
        yield
    except requests.exceptions.SSLError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            raise BusyError(f"the TLS connection to {host} failed") from None
        remedy = "If a private authority signed it, name that authority's file in REQUESTS_CA_BUNDLE."
        raise ConfigError(f"the certificate of {host} cannot be trusted", remedy) from None
    except ValueError as error:
        remedy = "Check the URL and the headers, and any redirect or link that the server gives."
        raise ConfigError(f"a request for {host} cannot be sent ({type(error).__name__})", remedy) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise BusyError(f"{host} could not be reached, or broke off ({type(error).__name__})") from None
    finally:
        _is_sending.reset(mark)
