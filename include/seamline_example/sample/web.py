"""What the web shop's visitors do, as Segment's events."""

import random
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import polars as pl

from seamline_example.sample.records import Record

SHOP = "https://shop.example"
ARRIVALS = {
    (None, None): 25,
    ("https://www.google.com/", None): 26,
    ("https://duckduckgo.com/", None): 4,
    ("https://www.google.com/", "?gclid=x&utm_campaign=brand"): 12,
    ("https://l.instagram.com/", "?utm_source=instagram&utm_medium=paid_social&utm_campaign=new+season"): 7,
    ("https://www.pinterest.com/", None): 8,
    ("https://mail.google.com/", "?utm_source=newsletter&utm_medium=email&utm_campaign=weekly"): 12,
    ("https://style-blog.example/best-of", None): 6,
}
"""How often a visit begins with each referrer and query."""
_TABLES = {"page": "pages", "identify": "identifies", "track": "order_completed"}


class WebShop:
    def __init__(self, seed: int, accounts: Sequence[Record]) -> None:
        self._rng = random.Random(seed)
        self._devices = [(account, [self._id(), self._id()]) for account in accounts]
        for (_, devices), (_, neighbours) in zip(self._devices[::40], self._devices[1::40], strict=False):
            devices[0] = neighbours[0]

    def events(self, day: date, visits: int, age: int) -> list[Record]:
        """Visits in the `age` days before the day. Customers have two devices, a few of them shared."""
        found: list[Record] = []
        for _ in range(visits):
            account, devices = self._rng.choice(self._devices) if self._rng.random() < 0.7 else (None, [self._id()])
            start = datetime.combine(day, time(), UTC) - timedelta(hours=1 + self._rng.random() * (24 * age - 1))
            device = self._rng.choice(devices)
            for minute, event in enumerate(self._visit(account)):
                moment = (start + timedelta(minutes=minute)).isoformat(timespec="milliseconds")
                found.append({"messageId": self._id(), "anonymousId": device, "timestamp": moment} | event)
        return found

    def _visit(self, account: Record | None) -> Iterator[Record]:
        rng = self._rng
        [(referrer, query)] = rng.choices(list(ARRIVALS), list(ARRIVALS.values()))
        yield {"type": "page", "properties": {"url": f"{SHOP}/{query or ''}", "referrer": referrer}}
        yield {"type": "page", "properties": {"url": f"{SHOP}/products/{rng.randrange(300)}", "referrer": SHOP}}
        if not account or rng.random() < 0.5:
            return
        user = {"userId": str(account["account_id"])}
        yield user | {"type": "identify", "traits": {"name": account["name"], "email": account["email"]}}
        if rng.random() < 0.4:
            order = {"order_id": f"W{self._id()[:10]}", "revenue": round(rng.lognormvariate(4, 0.7), 2)}
            yield user | {"type": "track", "event": "Order Completed", "properties": order}

    def _id(self) -> str:
        return f"{self._rng.getrandbits(96):024x}"


def write_history(folder: Path, events: Sequence[Record]) -> None:
    """As a warehouse exports them: a flat table for each kind."""
    folder.mkdir(parents=True, exist_ok=True)
    for kind, table in _TABLES.items():
        rows = [_flat(event) for event in events if event["type"] == kind]
        pl.DataFrame(rows, infer_schema_length=None).write_csv(folder / f"{table}.csv")


def _flat(event: Record) -> Record:
    row = {"id": event["messageId"], "anonymous_id": event["anonymousId"], "user_id": event.get("userId")}
    row |= {name: event[name] for name in ("timestamp", "event") if name in event}
    return {**row, **event.get("properties", {}), **event.get("traits", {})}
