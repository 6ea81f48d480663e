"""Templates, and the headers that every answer has."""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from http import HTTPStatus

from fastapi import Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from seamline.context import counted
from seamline.status import words
from seamline_airflow import names
from seamline_airflow.pages import drawing

HEADERS = {
    # No inline script or style: even text that escaped its escaping could neither run nor send anything away.
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _prose(text: str) -> Markup:
    """A message, with what it has in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _sentence(text: str) -> Markup:
    """Messages begin in lower case, or with a file's name, which must stay as it is."""
    return _prose(re.sub(r"^[a-z](?=[a-z]* )", lambda first: first[0].upper(), text))


def _short_day(day: date) -> str:
    return f"{day.day} {day:%b}"


_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= {
    "prose": _prose,
    "sentence": _sentence,
    "number": "{:,}".format,
    "counted": counted,
    "duration": words.duration,
    "size": words.size,
    "short_day": _short_day,
    "probability": drawing.probability,
}
_environment.globals |= {
    "names": names,
    "static": lambda name: names.pages_path("static", name),
    "freshness": words.freshness,
    "axis": drawing.axis,
    "compact": drawing.compact,
    "one_day": timedelta(days=1),
}


def render(template: str, values: Mapping[str, object], status: HTTPStatus = HTTPStatus.OK) -> Response:
    return HTMLResponse(_environment.get_template(f"{template}.html").render(values), status.value, HEADERS)
