"""The example's sources that are not files: a reviews API, and a web shop that posts to `seamline serve`."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import requests

from seamline.config.loader import PROJECT_FILE
from seamline.errors import TransientError
from seamline.lake.parts import fresh_id
from seamline.sources.stream.tokens import Tokens
from seamline_cli.common import open_project
from seamline_example.sample.reviews_api import Review, serve_reviews

_STREAM = "shop"
_BATCH_EVENTS = 500
_ANSWER_SECONDS = 60


def served(root: Path, day: date, name: str) -> list[Any]:
    """What the generator made for a source to send on a day."""
    return list(json.loads((root / f"drops/served/{day}/{name}.json").read_bytes()))


@contextmanager
def review_site(root: Path) -> Iterator[list[Review]]:
    """Serves whatever is added to the list, and points the project at it."""
    reviews: list[Review] = []
    with serve_reviews(reviews) as url:
        file = root / PROJECT_FILE
        file.write_bytes(re.sub(rb"http://127\.0\.0\.1:\d+/reviews", url.encode(), file.read_bytes()))
        yield reviews


def post_events(root: Path, events: list[Any]) -> None:
    """Send events to the shop's stream, through a server and a token that last only for this call."""
    context = open_project(root)
    if not events or _STREAM not in context.project.couriers:
        return
    tokens, name = Tokens(context.lake.store), f"demo-{fresh_id()}"
    secret = tokens.create(name, _STREAM)
    try:
        with _endpoint(root) as url, requests.Session() as session:
            session.trust_env = False  # No proxy can reach loopback.
            for start in range(0, len(events), _BATCH_EVENTS):
                batch = {"batch": events[start : start + _BATCH_EVENTS]}
                session.post(
                    f"{url}/v1/batch", json=batch, auth=(secret, ""), timeout=_ANSWER_SECONDS
                ).raise_for_status()
    except requests.RequestException as error:
        raise TransientError("`seamline serve` did not take the web shop's events", "Run the demo again.") from error
    finally:
        tokens.revoke(name)


@contextmanager
def _endpoint(root: Path) -> Iterator[str]:
    command = [sys.executable, "-P", "-m", "seamline_cli", "serve", "--port", "0", "--project", str(root)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
