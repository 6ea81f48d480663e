import os
import random
import shutil
from datetime import date, timedelta
from pathlib import Path

import pytest
from deltalake import DeltaTable

from seamline.engine import local
from seamline.lake import parts
from seamline.lake.origins import origins_of
from seamline.profiles import carrying
from seamline.profiles.step import refresh
from seamline.runner.maintenance import maintain
from tests.support.tables import put

PROJECT = """
name: test
couriers: {office: {url: drops}}
feeds:
  web:
    courier: office
    files: "{{day}}/web.csv"
    key: id
    delete: {op: D}
    columns:
      id: {tag: fk-web}
      op: string
      first: {tag: given-name}
      last: {tag: surname}
      mail: {tag: email}
      gone: {tag: email-opt/is-email-opted-out}
  shop:
    courier: office
    files: "{{day}}/shop.csv"
    key: [till, id]
    columns: {till: integer, id: string, first: {tag: given-name}, last: {tag: surname}, mail: {tag: email}}
  orders:
    courier: office
    files: "{{day}}/orders.csv"
    key: id
    columns: {id: {tag: txn-item/order-id}, who: {tag: fk-web}, total: {type: integer, tag: txn-item/item-revenue}}
"""
FIRST_DAY = date(2025, 1, 1)
NAMES = [f"{one}{two}{three}" for one in ("Ba", "Ko", "Mi", "Su") for two in ("lo", "ren", "tu") for three in "dkmnsx"]


@pytest.fixture
def rebuilt(monkeypatch):
    """How many people each build that carried rows over made afresh."""
    counts, with_fresh = [], carrying.Earlier.with_fresh

    def counting(earlier, fresh):
        counts.append(len(earlier.changed))
        return with_fresh(earlier, fresh)

    monkeypatch.setattr(carrying.Earlier, "with_fresh", counting)
    return counts


def contact(chance):
    number = chance.randrange(len(NAMES))
    first, last = NAMES[number], NAMES[-number]
    mail = chance.choice([f"{first}.{last}@x.com"] * 4 + ["", "desk@shop.com"])
    return f"{chance.choice([first, first.upper(), first[0]])},{last},{mail}"


def night(workspace, chance, number, rows):
    day, ids = FIRST_DAY + timedelta(number), range(150)
    files = {
        "web": ["id,op,first,last,mail,gone"]
        + [
            f"w{n},{chance.choice('UUUUD')},{contact(chance)},{chance.choice('nnnnny')}"
            for n in chance.sample(ids, rows)
        ],
        "shop": ["till,id,first,last,mail"] + [f"{n % 3},s{n},{contact(chance)}" for n in chance.sample(ids, rows)],
        "orders": ["id,who,total"] + [f"o{n},w{chance.choice(ids)},{n}" for n in chance.sample(ids, rows)],
    }
    for name, lines in files.items():
        workspace.write(f"drops/{day}/{name}.csv", "\n".join(lines) + "\n")
    workspace.run(day=str(day), through="refresh")


def stored(workspace):
    return workspace.context().lake.table("customer_360").scan().collect().rows()


def built_afresh(workspace, tmp_path):
    """Leaves the lake as it was."""
    table, aside = workspace.root / "lake/tables/customer_360", tmp_path / "aside"
    table.rename(aside)
    refresh(workspace.context())
    rows = stored(workspace)
    shutil.rmtree(table)
    aside.rename(table)
    return rows


@pytest.mark.parametrize("seed", range(2))
def test_any_run_of_nights_gives_the_rows_of_a_full_build_in_their_order(
    workspace, tmp_path, monkeypatch, rebuilt, seed
):
    monkeypatch.setattr(carrying, "_MOST_CHANGED", 1)
    monkeypatch.setattr(parts, "BATCH_ROWS", 16)
    if seed:
        monkeypatch.setattr(local, "ROWS_AT_ONCE", 100)
        monkeypatch.setattr(parts, "_ROW_GROUP_BYTES", 1)
        monkeypatch.setattr(parts, "_PART_BYTES", 1)
    chance = random.Random(seed)
    workspace.configure(PROJECT)
    night(workspace, chance, 0, 100)
    for number in range(1, 5):
        night(workspace, chance, number, chance.choice([1, 3, 10]))
        assert stored(workspace) == built_afresh(workspace, tmp_path)
    assert len(rebuilt) == 4
    assert 0 < min(rebuilt) < len(stored(workspace)) / 4


def test_repairs_give_the_rows_of_a_full_build(workspace, tmp_path, monkeypatch, rebuilt):
    monkeypatch.setattr(carrying, "_MOST_CHANGED", 1)
    chance = random.Random(2)
    workspace.configure(PROJECT)
    for number, rows in [(0, 60), (1, 5), (1, 5)]:
        night(workspace, chance, number, rows)
    assert stored(workspace) == built_afresh(workspace, tmp_path)
    workspace.configure(PROJECT.replace("{tag: surname}\n", "{tag: surname, nulls: [Balod, Sutux]}\n"))
    for repair in (("undo", "2025-01-02/web.csv"), ("redo", "2025-01-02/web.csv"), ("reload", "web")):
        workspace.seamline(*repair)
        refresh(workspace.context())
        assert stored(workspace) == built_afresh(workspace, tmp_path)
    assert len(rebuilt) == 5


@pytest.fixture
def many(people):
    people.feed("web", "mail:email", *(f"{person}1,{person}@web.com" for person in "abcdefgh"))
    people.feed("crm", "mail:email", *(f"{person}2,{person}@crm.com" for person in "abcdefgh"))
    assert people.build()["a"]["email"] == "a@web.com"
    return people


def test_a_value_that_becomes_junk_is_replaced(many, rebuilt):
    found = many.with_junk("web", "mail", "c1")
    assert [found[person]["email"] for person in "bcd"] == ["b@web.com", "c@crm.com", "d@web.com"]
    assert rebuilt == [1]


def test_new_settings_apply_to_people_who_have_not_changed(many, rebuilt):
    assert {row["email_source"] for row in many.build("customer_360: {priority: [crm]}").values()} == {"crm"}
    assert not rebuilt


def test_a_table_that_another_tool_has_rearranged_is_built_afresh(many, rebuilt):
    DeltaTable(many.workspace.root / "lake/tables/customer_360").optimize.z_order(["email"])
    assert many.with_junk("web", "mail", "c1")["c"]["email"] == "c@crm.com"
    assert not rebuilt


def test_new_columns_on_the_day_that_everybody_leaves_give_an_empty_table(many):
    many.workspace.configure((many.workspace.root / "seamline.yaml").read_text().replace("[email]", "[phone]"))
    put(many.workspace, "identities", many.workspace.context().lake.table("identities").schema.empty_table())
    assert many.refresh() == {}


@pytest.mark.parametrize("file", ["tables/customer_360/*.parquet", "state/customer_360/*/index.parquet"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, 20)], ids=["lost", "cut"])
def test_the_next_build_replaces_a_version_that_cannot_be_read(many, file, harm):
    harm(*(many.workspace.root / "lake").glob(file))
    found = many.with_junk("web", "mail", "c1")
    assert [found[person]["email"] for person in "bcd"] == ["b@web.com", "c@crm.com", "d@web.com"]


def test_more_fresh_rows_than_fit_in_memory_are_built_in_shares(many, rebuilt, monkeypatch):
    monkeypatch.setattr(carrying, "_MOST_HELD", 1)
    assert many.with_junk("web", "mail", "c1")["c"]["email"] == "c@crm.com"
    assert not rebuilt


def test_folding_history_each_day_rebuilds_nobody_and_hides_no_erasure(workspace, tmp_path, rebuilt):
    workspace.configure(PROJECT.replace("name: test", "name: test\nretention: 1d"))
    header = "till,id,first,last,mail\n"
    people = (f"1,s{n},{name},{NAMES[-n]},{name}@x.com\n" for n, name in enumerate(NAMES[:40]))
    workspace.write("drops/2025-01-01/shop.csv", header + "".join(people))
    workspace.write("drops/2025-01-01/web.csv", "id,op,first,last,mail,gone\nw1,U,Ann,zed@x.com,ann@x.com,n\n")
    workspace.write("drops/2025-01-01/orders.csv", "id,who,total\no1,w1,5\n")
    workspace.run(through="refresh")
    for day in ("2025-01-03", "2025-01-05"):
        assert maintain(workspace.context(day)).counts["folded"]
        workspace.write(f"drops/{day}/shop.csv", header + f"2,{day},,,new{day}@x.com\n")
        workspace.run(day, "--skip-missing", through="refresh")
    assert rebuilt == [1, 1]
    assert "zed@x.com" in str(stored(workspace))
    before = origins(workspace, "web")
    workspace.seamline("forget", "--email", "zed@x.com", "--yes")
    assert "zed@x.com" not in str(stored(workspace))
    assert len(before) == len(origins(workspace, "web")) == 1
    assert before != origins(workspace, "web")


def origins(workspace, feed):
    table = workspace.context().lake.table(feed)
    return [origin for part in table.parts for origin in origins_of(table)(part)]
