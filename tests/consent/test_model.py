"""Seeded lives of a shop's consent, each night compared with a plain model that remembers everything.

Every address has a till record. The test says who is who, so that it can merge and split people at will.
"""

import csv
import hashlib
import random
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import pyarrow as pa
import pytest

from seamline.export.step import export
from seamline.profiles.step import refresh
from seamline.runner.retention import fold_history
from tests.support.tables import put

PROJECT = """
name: acme
retention: 2d
couriers: {drops: {url: drops}}
consent: {brands: [alder, birch], opt_out_countries: US}
feeds:
  till:
    {courier: drops, files: till.csv, key: id, columns: {id: string, email: {tag: email}, land: {tag: country}}}
  web:
    courier: drops
    files: "web_{{day}}.csv"
    key: id
    delete: {op: D}
    max_bad_rows: 100%
    columns:
      id: string
      op: string
      email: {tag: email}
      points: integer
      unsub: {type: boolean, tag: [email-opt/is-email-opted-out, brand-alder]}
  mailer:
    courier: drops
    files: "mailer_{{day}}.csv"
    key: id
    columns:
      id: string
      email: {tag: email}
      brand: {tag: brand}
      status: {tag: email-opt/is-email-opted-in}
      at: {type: datetime, tag: consent-dt}
  stops:
    {courier: drops, files: "stops_{{day}}.csv", key: hash, columns: {hash: {tag: email-opt/is-email-opted-out}}}
destinations: {crm: {url: out}}
exports:
  alder: {table: customer_360, destination: crm, path: alder.csv, channel: email, brand: alder, fresh: []}
  birch: {table: customer_360, destination: crm, path: birch.csv, channel: email, brand: birch, fresh: []}
"""
HEADERS = {"web": "id,op,email,points,unsub", "mailer": "id,email,brand,status,at", "stops": "hash"}
WORDS = {"SUBSCRIBED": "yes", "unsubscribed": "no", "cleaned": "bounced", "never_subscribed": None, "huh?": "no"}
ADDRESSES = [f"person{number}@mail.org" for number in range(60)]
COUNTRIES = {address: "DE" if number % 4 == 0 else "US" for number, address in enumerate(ADDRESSES)}
FIRST_DAY, NIGHTS = date(2025, 1, 1), 7


@dataclass(frozen=True)
class Statement:
    series: tuple
    address: str
    brand: str | None
    said: str
    at: datetime


def web_statements(files):
    """A true is a no. A false takes a no back, and one that only follows a rejected no clears that alone."""
    good, rejected, opted_out = [], {}, set()
    for day, rows in files:
        for address, op, _, points, unsub in rows:
            if op == "D" or not unsub:
                continue
            if points == "oops":
                if unsub == "true":
                    rejected[address] = Statement(("bad", address), address, "alder", "no", end_of(day))
                continue
            rejected.pop(address, None)
            if unsub == "true":
                good.append(Statement(("web", address), address, "alder", "no", end_of(day)))
                opted_out.add(address)
            elif address in opted_out:
                good.append(Statement(("web", address), address, "alder", "back", datetime.combine(day, time())))
                opted_out.remove(address)
    return good + list(rejected.values())


def end_of(day):
    return datetime.combine(day, time.max)


def sha256(address):
    return hashlib.sha256(address.encode()).hexdigest()


class Model:
    def __init__(self):
        self.files = {feed: {} for feed in HEADERS}
        self.person = {address: f"p{number // 2}" for number, address in enumerate(ADDRESSES)}
        self.covered = {}

    def statements(self):
        found = web_statements(sorted(self.files["web"].items()))
        for rows in self.files["mailer"].values():
            said = ((key, address, brand or None, WORDS[word], at) for key, address, brand, word, at in rows)
            found += [Statement(("mailer", key), *rest) for key, *rest in said if rest[2]]
        plain = {sha256(address): address for address in ADDRESSES}
        for day, rows in self.files["stops"].items():
            found += [Statement(("stops", each), plain[each], None, "no", end_of(day)) for (each,) in rows]
        return found

    def end_night(self):
        """A no spreads to every address of its person, and stays there."""
        before, self.covered = self.covered, {}
        for each in (each for each in self.statements() if each.said == "no"):
            people = {self.person[address] for address in before.get(each.series, set()) | {each.address}}
            self.covered[each.series] = {address for address in ADDRESSES if self.person[address] in people}

    def usable(self, brand):
        """The addresses that may be used, by person."""
        statements, found = [each for each in self.statements() if each.brand in (None, brand)], {}
        for address, person in self.person.items():
            against = [s for s in statements if s.said == "no" and address in self.covered[s.series]]
            against += [s for s in self.statements() if s.said == "bounced" and s.address == address]
            in_favour = [s for s in statements if s.said in ("yes", "back") and s.address == address]
            is_lifted = all(any(yes.at > no.at for yes in in_favour) for no in against)
            is_american = all(COUNTRIES[each] == "US" for each in ADDRESSES if self.person[each] == person)
            if is_lifted and (is_american or any(each.said == "yes" for each in in_favour)):
                found.setdefault(person, set()).add(address)
        return found


def nights_rows(rng, day):
    web = []
    for address in rng.sample(ADDRESSES[:24], 12):
        unsub, points = rng.choice(["true", "false", "false", ""]), rng.choice(["1", "1", "1", "oops"])
        web.append((address, "D", "", "", "") if rng.random() < 0.15 else (address, "U", address, points, unsub))
    words = rng.choices(list(WORDS), [8, 2, 1, 1, 1], k=16)
    mailer = []
    for number, word in enumerate(words):
        at = datetime.combine(day - timedelta(rng.randrange(4)), time(rng.choice([9, 15])))
        mailer.append((f"{day}-{number}", rng.choice(ADDRESSES), rng.choice(["alder", "birch", ""]), word, at))
    return {"web": web, "mailer": mailer, "stops": [(sha256(rng.choice(ADDRESSES)),)]}


def stitch(workspace, model):
    records = [(feed, *row) for feed in ("till", "web", "mailer") for row in workspace.rows(feed, "id", "email")]
    tables, keys, addresses = zip(*records, strict=True)
    people = [model.person[address] for address in addresses]
    put(workspace, "identities", {"source_table": tables, "record_key": keys, "person_id": people})
    put(workspace, "person_keys", {name: pa.array([], pa.string()) for name in ("namespace", "value", "person_id")})


@pytest.mark.parametrize("seed", range(2))
def test_every_audience_is_the_models(workspace, monkeypatch, seed):
    if seed % 2:  # As with millions of rows, the work is split into partitions.
        monkeypatch.setattr("seamline.engine.local.ROWS_AT_ONCE", 150)
        monkeypatch.setattr("seamline.consent.series._ROWS_AT_ONCE", 60)
    rng, model = random.Random(seed), Model()
    workspace.configure(PROJECT)
    workspace.write("drops/till.csv", "id,email,land\n" + "".join(f"{a},{a},{COUNTRIES[a]}\n" for a in ADDRESSES))
    for day in (FIRST_DAY + timedelta(night) for night in range(NIGHTS)):
        for feed, rows in nights_rows(rng, day).items():
            lines = [HEADERS[feed], *(",".join(map(str, row)) for row in rows)]
            workspace.write(f"drops/{feed}_{day}.csv", "\n".join(lines) + "\n")
            model.files[feed][day] = rows
        workspace.run(str(day), through="load")
        if day > FIRST_DAY and rng.random() < 0.6:
            feed, undone = rng.choice(list(HEADERS)), day - timedelta(rng.randrange(2))
            if model.files[feed].pop(undone, None):
                workspace.seamline("undo", f"{feed}_{undone}.csv")
        for address in rng.sample(ADDRESSES, 6):
            model.person[address] = rng.choice([model.person[rng.choice(ADDRESSES)], f"{day} {address[:8]}"])
        stitch(workspace, model)
        context = workspace.context(str(day))
        refresh(context)
        model.end_night()
        for brand in ("alder", "birch"):
            export(context, brand)
            with (workspace.root / f"out/{brand}.csv").open() as file:
                sent = {row["person_id"]: row["email"] for row in csv.DictReader(file)}
            usable = model.usable(brand)
            assert sent.keys() == usable.keys(), (day, brand)
            assert all(address in usable[person] for person, address in sent.items()), (day, brand)
            assert 0 < len(sent) < len(set(model.person.values()))
        if rng.random() < 0.5:
            fold_history(context, rng.choice(list(HEADERS)))
