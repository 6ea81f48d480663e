import os
from pathlib import Path

import pytest
from deltalake import DeltaTable

from seamline.lake.origins import origins_of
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
NAMES = [f"{one}{two}{three}" for one in ("Ba", "Ko", "Mi", "Su") for two in ("lo", "ren", "tu") for three in "dkmnsx"]


def stored(workspace):
    return workspace.context().lake.table("customer_360").scan().collect().rows()


@pytest.fixture
def many(people):
    people.feed("web", "mail:email", *(f"{person}1,{person}@web.com" for person in "abcdefgh"))
    people.feed("crm", "mail:email", *(f"{person}2,{person}@crm.com" for person in "abcdefgh"))
    assert people.build()["a"]["email"] == "a@web.com"
    return people


def test_a_value_that_becomes_junk_is_replaced(many):
    found = many.with_junk("web", "mail", "c1")
    assert [found[person]["email"] for person in "bcd"] == ["b@web.com", "c@crm.com", "d@web.com"]


def test_new_settings_apply_to_people_who_have_not_changed(many):
    assert {row["email_source"] for row in many.build("customer_360: {priority: [crm]}").values()} == {"crm"}


def test_a_table_that_another_tool_has_rearranged_is_built_afresh(many):
    DeltaTable(many.workspace.root / "lake/tables/customer_360").optimize.z_order(["email"])
    assert many.with_junk("web", "mail", "c1")["c"]["email"] == "c@crm.com"


def test_new_columns_on_the_day_that_everybody_leaves_give_an_empty_table(many):
    many.workspace.configure((many.workspace.root / "seamline.yaml").read_text().replace("[email]", "[phone]"))
    put(many.workspace, "identities", many.workspace.context().lake.table("identities").schema.empty_table())
    assert many.refresh() == {}


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, 20)], ids=["lost", "cut"])
def test_the_next_build_replaces_a_version_that_cannot_be_read(many, harm):
    harm(*(many.workspace.root / "lake").glob("tables/customer_360/*.parquet"))
    found = many.with_junk("web", "mail", "c1")
    assert [found[person]["email"] for person in "bcd"] == ["b@web.com", "c@crm.com", "d@web.com"]


def test_folding_history_each_day_hides_no_erasure(workspace):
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
    assert "zed@x.com" in str(stored(workspace))
    before = origins(workspace, "web")
    workspace.seamline("forget", "--email", "zed@x.com", "--yes")
    assert "zed@x.com" not in str(stored(workspace))
    assert len(before) == len(origins(workspace, "web")) == 1
    assert before != origins(workspace, "web")


def origins(workspace, feed):
    table = workspace.context().lake.table(feed)
    return [origin for part in table.parts for origin in origins_of(table)(part)]
