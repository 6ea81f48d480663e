"""Makes the example project and its drops in a folder."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Any, BinaryIO

import requests

from seamline.config.loader import PROJECT_FILE, load_project
from seamline.config.pgp import Encryption
from seamline.errors import ConfigError, TransientError
from seamline.lake.parts import fresh_id
from seamline.pgp import generate_key, open_recipient
from seamline.sources.stream.tokens import Tokens
from seamline_airflow.connections import AirflowConnections
from seamline_cli.common import open_project
from seamline_cli.scaffold import write_project
from seamline_example import PROJECT_FOLDER
from seamline_example.sample.drops import Retailer, write_night, write_online
from seamline_example.sample.reviews_api import Review, serve_reviews

TRUTH_FILE = "truth.parquet"
_DAYS_FILE = ".demo-days"
_SEED = 7
_STREAM = "shop"
_BATCH_EVENTS = 500
_ANSWER_SECONDS = 60


def make_project(folder: Path) -> list[date]:
    """Write the example, and return its two days. A demo that is already there keeps its days, files and edits."""
    is_demo = (folder / _DAYS_FILE).exists()
    if not is_demo and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ConfigError(f"{folder} is not an empty folder", "Name a new one: `seamline demo DIR`.")
    today = load_project(PROJECT_FOLDER).today()
    sources = [PROJECT_FOLDER / PROJECT_FILE, *(PROJECT_FOLDER / "sql").rglob("*.sql")]
    files = {str(path.relative_to(PROJECT_FOLDER)): path.read_text(encoding="utf-8") for path in sources}
    write_project(folder, {_DAYS_FILE: f"{today - timedelta(days=2)} {today - timedelta(days=1)}\n", **files})
    return [date.fromisoformat(day) for day in (folder / _DAYS_FILE).read_text().split()]


def make_drops(folder: Path, days: list[date], records: int) -> None:
    if (folder / TRUTH_FILE).exists():
        return
    key = generate_key("Seamline demo", None, bits=2048)
    (folder / "keys").mkdir(mode=0o700, exist_ok=True)
    (folder / "keys/stores.asc").touch(0o600)
    (folder / "keys/stores.asc").write_text(key.private)
    (folder / "keys/stores.public.asc").write_text(key.public)
    retailer = Retailer(_SEED)
    with open_recipient(Encryption(key_file=folder / "keys/stores.public.asc"), AirflowConnections()) as recipient:

        def encrypt(content: bytes, target: BinaryIO) -> None:
            with recipient.encrypt(target) as writer:
                writer.write(content)

        first_night = retailer.first_night(days[0], records)
        write_night(folder / "drops", days[0], first_night, encrypt)
        write_online(folder / "drops", days, first_night, _SEED)
        write_night(folder / "drops", days[1], retailer.next_night(days[1]), encrypt)
    retailer.truth().write_parquet(folder / TRUTH_FILE)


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
                answer = session.post(f"{url}/v1/batch", json=batch, auth=(secret, ""), timeout=_ANSWER_SECONDS)
                answer.raise_for_status()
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
