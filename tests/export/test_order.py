"""The order of an export's rows depends on the files that were loaded, and on nothing else."""

import random

from seamline.export import select as export_rows

PROJECT = """
name: acme
couriers: {drops: {url: drops}}
feeds:
  shop:
    courier: drops
    files: "shop_{{day}}.csv"
    key: id
    columns: {id: integer, mail: {tag: email}, city: string}
destinations: {crm: {url: out}}
exports:
  feed: {table: shop, destination: crm, path: feed.csv}
  people: {table: customer_360, destination: crm, path: people.csv, columns: email}
  segment: {table: segment, destination: crm, path: segment.csv, columns: email}
  ties: {table: ties, destination: crm, path: ties.csv}
"""


def exported(workspace, days):
    workspace.delete_lake()
    for day in days:
        workspace.run(f"2025-01-0{day}", through="load")
    workspace.run("2025-01-03")
    return {path.stem: path.read_text().splitlines()[1:] for path in workspace.root.glob("out/*.csv")}


def test_two_lakes_that_loaded_the_same_files_in_different_orders_export_the_same(workspace, monkeypatch):
    monkeypatch.setattr(export_rows, "_SORTED_AT_ONCE", 7)
    workspace.configure(PROJECT)
    workspace.write("sql/segments/segment.sql", "SELECT DISTINCT person_id, email FROM customer_360")
    workspace.write("sql/segments/ties.sql", "SELECT mail, city FROM shop GROUP BY ALL ORDER BY city DESC")
    latest = {}
    for day in (1, 2, 3):
        rows = {n: f"{n},user{n}@mail.org,{'abc'[n % 3]}" for n in random.Random(day).sample(range(60), 25)}
        workspace.write(f"drops/shop_2025-01-0{day}.csv", "\n".join(["id,mail,city", *rows.values()]))
        latest = {n: row for n, row in latest.items() if n not in rows} | rows
    files = exported(workspace, [3, 1, 2])
    assert files == exported(workspace, [1, 2, 3])
    assert files["feed"] == list(latest.values())
    assert files["segment"] == sorted(files["people"])
    assert files["ties"] == sorted(files["ties"], key=lambda row: (-ord(row[-1]), row))


def test_a_query_that_selects_a_feeds_provenance_keeps_its_own_order(workspace):
    workspace.configure(PROJECT)
    workspace.write("sql/segments/segment.sql", "SELECT person_id, email FROM customer_360")
    workspace.write("sql/segments/ties.sql", "SELECT id, _delivery, _day, _file, _row FROM shop ORDER BY id DESC")
    workspace.write("drops/shop_2025-01-03.csv", "id,mail,city\n1,a@mail.org,a\n2,b@mail.org,b")
    assert [row[0] for row in exported(workspace, [])["ties"]] == ["2", "1"]
