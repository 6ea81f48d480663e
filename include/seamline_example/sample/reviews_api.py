"""A small paged API of product reviews by the retailer's customers, served on loopback."""

import json
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

Review = dict[str, str | int]

_PAGE_ROWS = 100
_PRODUCTS = ("kettle", "backpack", "desk lamp", "rain jacket", "notebook", "running shoes", "water bottle")
_TITLES = ("Sent it back", "Not for me", "Does the job", "Very pleased", "Could not be better")
_SHARES_OF_RATINGS = (1, 1, 2, 5, 7)


def make_reviews(customer_ids: Sequence[object], day: date, count: int) -> list[Review]:
    """What some customers wrote on the day before `day`, oldest first."""
    rng = random.Random(day.toordinal())
    midnight = datetime.combine(day - timedelta(days=1), time(), UTC)
    seconds = sorted(rng.randrange(86_400) for _ in range(count))
    ratings = rng.choices(range(1, 6), _SHARES_OF_RATINGS, k=count)
    return [
        {
            "review_id": f"{day:%Y%m%d}-{number}",
            "customer_id": str(rng.choice(customer_ids)),
            "product": rng.choice(_PRODUCTS),
            "rating": rating,
            "title": _TITLES[rating - 1],
            "updated_at": f"{midnight + timedelta(seconds=second):%Y-%m-%dT%H:%M:%SZ}",
        }
        for number, (second, rating) in enumerate(zip(seconds, ratings, strict=True), 1)
    ]


@contextmanager
def serve_reviews(reviews: list[Review], port: int = 0) -> Iterator[str]:
    """Gives the URL. Reviews that are added to the list meanwhile are served too."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            query = dict(parse_qsl(urlsplit(self.path).query))
            matching = [review for review in reviews if str(review["updated_at"]) >= query.get("updated_since", "")]
            start = int(query.get("cursor", 0))
            end = start + _PAGE_ROWS
            following = str(end) if end < len(matching) else None
            body = json.dumps({"reviews": matching[start:end], "total": len(matching), "next": following}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """The demo's output is its own."""

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/reviews"
        finally:
            server.shutdown()
