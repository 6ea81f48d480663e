"""Templates, the headers that every answer has, and the geometry that templates turn into SVG."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus

from fastapi import Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from seamline.context import counted
from seamline.status import words
from seamline.status.identity import Person, Record
from seamline.stitch.report.explain import Link
from seamline_airflow import names

_ROUND_NUMBERS = (1, 2, 3, 4, 5, 6, 8, 10)
_ROW_HEIGHT = 56
"""As in pages.css: the arcs must meet the rows of the table beside them."""
_WIDTH = 200
_NEAREST, _FARTHEST = 30, 170
_COLOURS = 6
_SURE = 0.9
HEADERS = {
    # No inline script or style: even text that escaped its escaping could neither run nor send anything away.
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def axis(values: Iterable[float | None]) -> float:
    """The round number that a chart of these values goes up to."""
    most = max(filter(None, values), default=10)
    unit = 10.0 ** math.floor(math.log10(most))
    return next(unit * step for step in _ROUND_NUMBERS if unit * step >= most)


def compact(number: float) -> str:
    """A number for an axis, like `2.5k` or `30M`."""
    for suffix, unit in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= unit:
            return f"{number / unit:g}{suffix}"
    return f"{number:g}"


def probability(value: float) -> str:
    """A probability as a percentage that is never rounded to certainty."""
    return ">99.9%" if value > 0.999 else "<0.1%" if value < 0.001 else f"{value:.1%}"


@dataclass(frozen=True)
class Node:
    record: Record
    number: int
    y: float
    colour: int


@dataclass(frozen=True)
class Arc:
    link: Link
    first: Node
    second: Node
    path: str
    kind: str
    """forced, sure or weak."""


@dataclass(frozen=True)
class Drawing:
    nodes: list[Node]
    arcs: list[Arc]
    width: int
    height: int
    x: int
    """Of the nodes."""


def draw_person(person: Person, links: Sequence[Link]) -> Drawing:
    """A row for each record, and an arc for each link, which bulges more the further it reaches."""
    tables = sorted({record.table for record in person.records})
    records = {record.reference: record for record in person.records}
    nodes = {
        name: Node(records[name], row + 1, (row + 0.5) * _ROW_HEIGHT, tables.index(records[name].table) % _COLOURS)
        for row, name in enumerate(_along_links(list(records), links))
    }
    x, arcs = _WIDTH - 16, []
    for link in links:
        first, second = nodes[link.first], nodes[link.second]
        reach = (abs(first.number - second.number) - 1) / max(len(nodes) - 2, 4)
        bulge = _NEAREST + reach * (_FARTHEST - _NEAREST)
        path = f"M{x},{first.y} A{bulge:.0f},{abs(first.y - second.y) / 2} 0 0 {int(first.y > second.y)} {x},{second.y}"
        kind = "forced" if link.forced_by else "sure" if link.probability >= _SURE else "weak"
        arcs.append(Arc(link, first, second, path, kind))
    return Drawing(list(nodes.values()), arcs, _WIDTH, len(nodes) * _ROW_HEIGHT, x)


def _along_links(names: Sequence[str], links: Sequence[Link]) -> list[str]:
    """Records that are joined most strongly become neighbours, so a doubtful link stands out between two groups."""
    groups = {name: [name] for name in names}
    for link in links:
        if link.is_spanning:
            joined = groups[link.first] + groups[link.second]
            groups.update(dict.fromkeys(joined, joined))
    return list(dict.fromkeys(name for group in groups.values() for name in group))


def _prose(text: str) -> Markup:
    """A message, with what it has in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _sentence(text: str) -> Markup:
    """Messages begin in lower case, or with a file's name, which must stay as it is."""
    return _prose(re.sub(r"^[a-z](?=[a-z]* )", lambda first: first[0].upper(), text))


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
    "short_day": lambda day: f"{day.day} {day:%b}",
    "probability": probability,
}
_environment.globals |= {
    "names": names,
    "static": lambda name: names.pages_path("static", name),
    "freshness": words.freshness,
    "axis": axis,
    "compact": compact,
    "one_day": timedelta(days=1),
}


def render(template: str, values: Mapping[str, object], status: int = HTTPStatus.OK) -> Response:
    return HTMLResponse(_environment.get_template(f"{template}.html").render(values), int(status), HEADERS)
