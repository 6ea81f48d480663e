import random
import shutil
from datetime import date, timedelta

import pytest
from deltalake import DeltaTable

from seamline.lake import parts
from seamline.profiles import carrying
from seamline.profiles.step import refresh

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
    chance = random.Random(seed)
    workspace.configure(PROJECT)
    night(workspace, chance, 0, 100)
    for number in range(1, 5):
        night(workspace, chance, number, chance.choice([1, 3, 10]))
        assert stored(workspace) == built_afresh(workspace, tmp_path)
    assert len(rebuilt) == 4
    assert 0 < min(rebuilt) < len(stored(workspace)) / 4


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
