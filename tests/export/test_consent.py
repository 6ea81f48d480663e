import json

import pytest

from seamline.errors import DataError
from seamline.export.step import export
from tests.support.recorder import recording

PROJECT = """
name: acme
couriers: {{drops: {{url: drops}}}}
feeds:
  customers:
    courier: drops
    files: "customers_{{{{day}}}}.csv"
    required: false
    key: [id]
    columns: {{id: string, name: {{type: string, tag: full-name}}, email: {{type: string, tag: email}}}}
  optouts:
    courier: drops
    files: "optouts_{{{{day}}}}.csv"
    required: false
    key: [email]
    columns: {{email: {{type: string, tag: email}}, stop: {{type: boolean, tag: email-opt/is-email-opted-out}}}}
destinations: {{crm: {{url: out}}}}
exports:
  people: {{destination: crm, path: "{{{{day}}}}/people.csv", columns: [email], channel: email, {settings}}}
"""


@pytest.fixture
def shop(workspace):
    workspace.configure(PROJECT.format(settings="table: customer_360, send: changes"))
    names = ["Ann Lee", "Bo Diaz", "Cy Okafor"]
    rows = (f"{number},{name},{name[:2].lower()}@mail.org\n" for number, name in enumerate(names))
    workspace.write("drops/customers_2025-01-01.csv", "id,name,email\n" + "".join(rows))
    workspace.write("drops/optouts_2025-01-01.csv", "email,stop\nbo@mail.org,true\n")
    workspace.run()
    return workspace


def sent(workspace, day):
    folder = workspace.root / "out" / day
    manifest = json.loads((folder / "_people.manifest.json").read_text())
    return sorted((folder / "people.csv").read_text().splitlines()[1:]), manifest


def test_opted_out_people_are_left_out_and_a_new_opt_out_is_a_removal(shop):
    rows, manifest = sent(shop, "2025-01-01")
    assert (rows, manifest["opted_out"]) == (["an@mail.org,added", "cy@mail.org,added"], 1)
    shop.write("drops/optouts_2025-01-02.csv", "email,stop\ncy@mail.org,true\n")
    shop.run("2025-01-02")
    rows, manifest = sent(shop, "2025-01-02")
    assert (rows, manifest["opted_out"]) == (["cy@mail.org,removed"], 2)


def test_the_opt_outs_must_be_fresh_unless_the_export_says_otherwise(shop):
    assert "held back: the feed `optouts` has not loaded 2025-01-02" in shop.run("2025-01-02", code=1).err
    assert not (shop.root / "out/2025-01-02").exists()
    shop.configure(PROJECT.format(settings="table: customer_360, fresh: customers"))
    with pytest.raises(DataError, match="`customers` has not loaded 2025-01-02, and this export requires it"):
        export(shop.context("2025-01-02"), "people")
    shop.configure(PROJECT.format(settings="table: customer_360, fresh: []"))
    shop.run("2025-01-02")
    assert sent(shop, "2025-01-02")[0] == ["an@mail.org", "cy@mail.org"]


def test_a_row_whose_person_is_unknown_is_not_sent(shop, exporter):
    shop.write("sql/segments/people.sql", "SELECT person_id, email FROM customer_360")
    shop.configure(PROJECT.format(settings="table: people"))
    known = shop.rows("customer_360", "person_id", "email")
    ids, emails = zip((None, "nobody@mail.org"), *known, ("retired", "old@mail.org"), strict=True)
    exporter.put(person_id=ids, email=emails)
    outcome = exporter.run()
    rows, manifest = sent(shop, "2025-01-01")
    assert (rows, manifest["opted_out"], manifest["unknown_person"]) == (["an@mail.org", "cy@mail.org"], 1, 2)
    assert "left out 2 rows with no person" in outcome.warnings[0]


@pytest.mark.server
def test_a_person_who_opts_out_is_withdrawn_from_a_service(shop, set_connection):
    set_connection("key", {"conn_type": "http", "password": "write-key"})
    with recording() as segment:
        project = PROJECT.format(settings="table: customer_360").replace('path: "{{day}}/people.csv", ', "")
        project = project.replace("url: out", f'segment: {{connection: key, url: "{segment.url}"}}')
        shop.configure(project.replace("columns: [email]", "columns: [person_id, email]"))
        shop.run()
        assert "held back" in shop.run("2025-01-02", code=1).err
        shop.write("drops/optouts_2025-01-02.csv", "email,stop\ncy@mail.org,true\n")
        shop.run("2025-01-02")
    first, second = ({c["traits"]["email"]: c["userId"] for c in each.json()["batch"]} for each in segment.posted)
    assert first.keys() == {"an@mail.org", "cy@mail.org"}
    assert second == {None: first["cy@mail.org"]}


def test_opt_outs_that_have_loaded_but_not_reached_the_answers_hold_the_export(shop):
    shop.write("drops/optouts_2025-01-02.csv", "email,stop\ncy@mail.org,true\n")
    shop.run("2025-01-02", through="load")
    held = shop.seamline("resend", "people", "--day", "2025-01-02", code=1)
    assert "`optouts` has changed since `consent_statements` was made" in held.err
    assert not (shop.root / "out/2025-01-02").exists()
