"""Writes two nights of the retailer's drops, and the truth about who is who."""

import gzip
import json
import random
from collections.abc import Callable, Sequence
from datetime import date
from itertools import count
from pathlib import Path
from typing import BinaryIO

import polars as pl

from seamline_example.sample.people import Person, Population
from seamline_example.sample.records import Clerk, Record
from seamline_example.sample.reviews_api import make_reviews
from seamline_example.sample.web import WebShop, write_history

KEYS = {"pos_customers": "customer_id", "web_accounts": "account_id", "loyalty_members": "member_id"}
_SHARES = (0.4, 0.35, 0.25)
_YEARS_OF_HISTORY = 730
_NIGHTLY_CHANGE = 0.01
_DAYS_OF_EVENTS = 90

Encrypt = Callable[[bytes, BinaryIO], None]


class Retailer:
    """The three systems' lists, which grow and change from night to night."""

    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self._people = iter(Population(self._rng))
        self._numbers = count(1000)
        self._clerk = Clerk(self._rng)
        self._writers: dict[str, Callable[[Person, int, date, int], Record]] = dict(
            zip(KEYS, (self._clerk.till, self._clerk.web, self._clerk.loyalty), strict=True)
        )
        self._lists: dict[str, dict[int, tuple[Person, Record]]] = {feed: {} for feed in KEYS}

    def first_night(self, day: date, records: int) -> dict[str, list[Record]]:
        night = self._sign_up(day, records, _YEARS_OF_HISTORY)
        return night | {"orders": self._orders(day, records * 3 // 2, _YEARS_OF_HISTORY)}

    def next_night(self, day: date) -> dict[str, list[Record]]:
        changes = max(1, int(sum(len(entries) for entries in self._lists.values()) * _NIGHTLY_CHANGE))
        changed: dict[str, list[Record]] = {}
        for feed, entries in self._lists.items():
            changed[feed] = []
            for number in self._rng.sample(sorted(entries), min(len(entries), changes // 6 + 1)):
                person = entries[number][0]
                entries[number] = person, self._writers[feed](person, number, day, 1)
                changed[feed].append(entries[number][1])
        for index, account in enumerate(changed["web_accounts"]):
            account["op"] = "U" if index % 5 else "D"
            if account["op"] == "D":
                del self._lists["web_accounts"][account["account_id"]]
        new = self._sign_up(day, changes // 2, 1)
        night = {feed: changed[feed] + new[feed] for feed in KEYS}
        members = [record for _, record in self._lists["loyalty_members"].values()]
        return night | {"loyalty_members": members, "orders": self._orders(day, changes, 1)}

    def truth(self) -> pl.DataFrame:
        rows = [
            (feed, str(record[KEYS[feed]]), person.id)
            for feed, entries in self._lists.items()
            for person, record in entries.values()
        ]
        return pl.DataFrame(rows, schema=["source_table", "record_key", "true_id"], orient="row")

    def _sign_up(self, day: date, records: int, age: int) -> dict[str, list[Record]]:
        visits: list[Person] = []
        while len(visits) < records:
            visits += [next(self._people)] * min(1 + int(self._rng.expovariate(0.7)), 9)
        visits = self._rng.sample(visits, records)
        night: dict[str, list[Record]] = {feed: [] for feed in KEYS}
        for person, feed in zip(visits, self._rng.choices(list(KEYS), _SHARES, k=records), strict=True):
            number = next(self._numbers)
            night[feed].append(self._writers[feed](person, number, day, age))
            self._lists[feed][number] = person, night[feed][-1]
        return night

    def _orders(self, day: date, orders: int, age: int) -> list[Record]:
        customers = [record["customer_id"] for _, record in self._lists["pos_customers"].values()]
        return [
            self._clerk.order(each, next(self._numbers), day, age) for each in self._rng.choices(customers, k=orders)
        ]


def write_night(drops: Path, day: date, night: dict[str, list[Record]], encrypt: Encrypt) -> None:
    def frame(records: Sequence[Record]) -> pl.DataFrame:
        return pl.DataFrame(records, infer_schema_length=None)

    def place(path: str) -> Path:
        (drops / path).parent.mkdir(parents=True, exist_ok=True)
        return drops / path

    customers, half = frame(night["pos_customers"]), (len(night["pos_customers"]) + 1) // 2
    tills = {"customers_east": customers[:half], "customers_west": customers[half:], "orders": frame(night["orders"])}
    for name, rows in tills.items():
        with place(f"stores/{day}/{name}.tsv.gz.pgp").open("wb") as file:
            encrypt(gzip.compress(rows.write_csv(separator="\t").encode(), 1), file)
    frame(night["web_accounts"]).write_csv(place(f"web/accounts_{day:%Y%m%d}.csv"), line_terminator="\r\n")
    frame(night["loyalty_members"]).write_parquet(place(f"loyalty/{day}/members.parquet"))


def write_online(drops: Path, days: Sequence[date], first_night: dict[str, list[Record]], seed: int) -> None:
    """The web shop's history, and under served/ what the shop and the review site send each day."""
    shoppers = first_night["web_accounts"][::20]
    customers = [record["customer_id"] for record in first_night["pos_customers"]]
    shop = WebShop(seed, shoppers)
    write_history(drops / "web/history", shop.events(days[0], 5 * len(shoppers), _DAYS_OF_EVENTS))
    for day in days:
        is_first = day == days[0]
        sent = {
            "events": [] if is_first else shop.events(day, len(shoppers) // 4 + 1, 1),
            "reviews": make_reviews(customers, day, 450 if is_first else 20),
        }
        (drops / f"served/{day}").mkdir(parents=True, exist_ok=True)
        for name, records in sent.items():
            (drops / f"served/{day}/{name}.json").write_text(json.dumps(records), encoding="utf-8")
