"""Changes to a URL's query that leave the rest of it byte for byte, since it may be signed."""

from collections.abc import Mapping
from string import punctuation
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urlencode, urlsplit

from seamline.config.http import as_sent


def origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")


def link_in_header(text: str) -> str:
    """A header's link with its bytes escaped as the server sent them. Python has read them as Latin-1."""
    return quote(text, safe=punctuation, encoding="latin-1")


def holds(url: str, text: str) -> bool:
    """Whether the URL has this text, even escaped within another URL that it carries."""
    return any(text in form for form in (url, unquote_plus(url), unquote(url), unquote(unquote(url))))


def with_parameters(url: str, parameters: Mapping[str, Any]) -> str:
    """The URL with these in place of any of the same name. A list repeats its name, and None removes it."""
    parts = urlsplit(url)
    kept = [pair for pair in parts.query.split("&") if pair and unquote_plus(pair.partition("=")[0]) not in parameters]
    pairs = [
        (name, as_sent(item))
        for name, value in parameters.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    added = [urlencode(pairs, quote_via=quote)] if pairs else []
    return parts._replace(query="&".join(kept + added)).geturl()
