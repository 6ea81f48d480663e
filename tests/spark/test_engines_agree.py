"""Whole runs leave the same tables and send the same files, whichever engine runs them."""

import random
import shutil
from datetime import date
from hashlib import sha256

import pytest

from seamline.engine.spark import backend
from seamline_cli.demo.example import make_drops, review_site
from seamline_example import PROJECT_FOLDER
from seamline_example.sample.reviews_api import make_reviews

pytestmark = pytest.mark.server


def results(workspace):
    lake, out = workspace.context().lake, workspace.root / "out"
    tables = {name: sorted(map(repr, lake.table(name).scan().collect().rows())) for name in lake.table_names()}
    if "reviews" in tables:  # Each pull from an API has a name of its own, which internal columns hold.
        tables["reviews"] = workspace.rows("reviews")
    schemas = {f"schema of {name}": lake.table(name).schema for name in tables}
    return (
        tables | schemas | {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*") if path.is_file()}
    )


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert found[name] == expected[name], name


@pytest.fixture
def example(workspace):
    """The project file's text, with the reviews' API on a port of its own."""
    shutil.copytree(PROJECT_FOLDER / "sql", workspace.root / "sql")
    workspace.configure((PROJECT_FOLDER / "seamline.yaml").read_text())
    with review_site(workspace.root) as reviews:
        reviews += make_reviews(range(1000, 1100), date(2025, 1, 1), 20)
        yield (workspace.root / "seamline.yaml").read_text()


def test_the_examples_two_days_are_the_same_and_its_key_shows_nowhere(workspace, example, spark_cluster):
    days = [date(2025, 1, 1), date(2025, 1, 2)]
    make_drops(workspace.root, days, 2000)
    for day in days:
        workspace.run(day)
    expected = results(workspace)
    assert all(expected[name] for name in ("customer_360", "households", "attribution", "user_sources", "win_back"))

    workspace.delete_lake(keep_secret=True)
    workspace.configure(f"{example}\nengine: {spark_cluster.url}")
    said = "".join(workspace.run(day).err for day in days)
    assert_same(results(workspace), expected)
    assert not list(workspace.context().lake.store.walk("scratch"))
    key = (workspace.root / "keys/stores.asc").read_text().splitlines()[12]
    assert key not in said
    assert not spark_cluster.mentions(key)


SHOP = """
name: shop
timezone: Asia/Tokyo
couriers: {drops: {url: drops}}
feeds:
  guests:
    courier: drops
    files: "guests_{{day}}.csv"
    key: id
    columns:
      id: {type: integer, tag: fk-guest}
      name: {tag: full-name}
      mail: {tag: email}
      city: string
      gone: {type: boolean, tag: email-opt/is-email-opted-out}
  choices:
    courier: drops
    files: "choices_{{day}}.csv"
    load: append
    columns: {guest: {type: integer, tag: fk-guest}, shop: {tag: brand}, said: {tag: email-opt/is-email-opted-in}}
  stops: {courier: drops, files: "stops_{{day}}.csv", key: hash, columns: {hash: {tag: email-opt/is-email-opted-out}}}
  orders:
    courier: drops
    files: "orders_{{day}}.csv"
    load: append
    columns:
      guest: {type: integer, tag: fk-guest}
      placed: {type: datetime, tag: txn-item/order-datetime}
      paid: {type: "decimal(8,2)", tag: txn-item/item-revenue}
consent: {brands: [alder, birch], opt_out_countries: unknown}
tables: {spenders: {key: person_id}}
destinations: {crm: {url: out}}
exports:
  people:
    {table: customer_360, destination: crm, path: "{{day}}/people_{{file_number}}.csv.zip", split: {rows: 25},
     channel: none}
  guests:
    {table: guests, destination: crm, path: "{{day}}/{{column.city}}/guests.parquet", hash: {mail: email},
     channel: none}
  spenders: {table: spenders, destination: crm, path: "{{day}}/spenders.csv", send: changes, channel: email}
  alder: {table: mailboxes, destination: crm, path: "{{day}}/alder.csv", channel: email, brand: alder}
"""
SPENDERS = """
SELECT person_id, sum(paid) AS paid, max(hour(placed)) AS latest, datediff(current_date(), max(placed)) AS days
FROM orders WHERE person_id IS NOT NULL GROUP BY ALL ORDER BY paid DESC
"""
MAILBOXES = "SELECT person_id, id, mail FROM guests ORDER BY id"


def drop_files(workspace, day):
    """Some guests are two records, and some share a mailbox with one who has opted out."""
    chance = random.Random(day)

    def guest(number):
        first, last = (
            "".join(random.Random(seed).choices("abdeiklmnorstu", k=7)) for seed in (number % 70, -(number % 70) - 1)
        )
        city = chance.choice(["Kobe", "kobe", "Nara", ""])
        return f"{number},{first} {last},guest{number % 70 % 60}@mail.org,{city},{chance.random() < 0.1}"

    guests = map(guest, chance.sample(range(100), 80 if day == 1 else 15))
    orders = (
        f"{chance.randrange(110)},2025-01-0{day} {chance.randrange(24):02}:00:00,{chance.randrange(9)}.50"
        for _ in range(60)
    )
    workspace.write(f"drops/guests_2025-01-0{day}.csv", "\n".join(["id,name,mail,city,gone", *guests]))
    workspace.write(f"drops/orders_2025-01-0{day}.csv", "\n".join(["guest,placed,paid", *orders]))
    words = ("subscribed", "unsubscribed", "cleaned")
    choices = (f"{chance.randrange(100)},{chance.choice(['alder', 'birch'])},{each}" for each in words * 4)
    workspace.write(f"drops/choices_2025-01-0{day}.csv", "\n".join(["guest,shop,said", *choices]))
    workspace.write(f"drops/stops_2025-01-0{day}.csv", f"hash\n{sha256(b'guest%d@mail.org' % day).hexdigest()}")


def test_a_project_moves_to_a_cluster_that_loses_a_worker_and_back_and_nothing_differs(
    workspace, spark_cluster, monkeypatch
):
    workspace.configure(SHOP)
    workspace.write("sql/segments/spenders.sql", SPENDERS)
    workspace.write("sql/segments/mailboxes.sql", MAILBOXES)
    for day in (1, 2, 3):
        drop_files(workspace, day)
    expected = []
    for day in (1, 2, 3):
        workspace.run(f"2025-01-0{day}")
        expected.append(results(workspace))

    workspace.delete_lake(keep_secret=True)
    workspace.run("2025-01-01")
    monkeypatch.setattr(backend, "MOST_ROWS_A_TASK", 60)
    workspace.configure(f"{SHOP}\nengine: {spark_cluster.url}")
    with spark_cluster.losing_a_worker(at_task=6):
        workspace.run("2025-01-02")
    assert_same(results(workspace), expected[1])

    workspace.configure(SHOP)
    workspace.run("2025-01-03")
    assert_same(results(workspace), expected[2])
