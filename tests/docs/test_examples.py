"""The docs' settings, queries and Dag files work. Most show a part of a project, and `BASE` supplies the rest."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.manual import PAGES, examples, prose

BASE = """
name: acme
couriers:
  stores: {url: drops}
  mailer: {url: drops}
  legal: {url: drops}
feeds:
  pos_customers: &people
    courier: stores
    files: people.csv
    key: id
    columns: {id: {tag: fk-customer}, email: {tag: email}, phone: {tag: phone}, state: {tag: state},
      no_mail: {tag: email-opt/is-email-opted-out}}
  loyalty_members: *people
  web_accounts: *people
  orders:
    courier: stores
    files: orders.csv
    key: order_id
    columns: {order_id: string, id: {tag: fk-customer}, ordered_at: date, total: integer}
destinations:
  crm: {url: out}
"""
EVENTS = "events: {inputs: [{courier: stores, files: events.json}]}"
# By page: the rest of the project that its examples speak of.
SETTINGS = {
    "identity.md": "feeds: {loyalty: {courier: stores, files: a.csv, key: id, columns: {id: {tag: email}}}}",
    "services.md": EVENTS,
    "attribution.md": EVENTS,
}
QUERIES = {
    "sql/segments/big_spenders.sql": "SELECT person_id, email, phone, 1 AS spent FROM customer_360",
    "sql/segments/win_back.sql": "SELECT person_id FROM customer_360",
    "sql/domain/guests.sql": "SELECT id AS guest_id, email AS mail, state AS name FROM pos_customers",
    "sql/domain/names.sql": "SELECT id, state AS given_name, state AS surname FROM pos_customers",
}


def parsed(text):
    return YAML(typ="safe").load(text)


def laid_over(base, part):
    """Named entries, such as feeds, are added to a section; any other setting replaces the base's."""
    if part.keys() <= {"columns", "read"}:
        feed = {"courier": "stores", "files": "a.csv", "columns": {"member_id": "string"}} | part
        part = {"feeds": {"shown": feed | {"key": next(iter(feed["columns"]))}}}
    sections = {key: base[key] | part[key] for key in part if isinstance(base.get(key), dict)}
    return base | part | sections


# The pages on plugins are run whole, with their packages installed, by the tests of sources and of exports.
@pytest.mark.parametrize("example", [each for each in examples("yaml") if "custom-" not in each.page.name], ids=str)
def test_settings_pass_the_check(workspace, example, pgp_key):
    shown, text = parsed(example.text), io.StringIO()
    base = laid_over(parsed(BASE), parsed(SETTINGS.get(example.page.name, "{name: acme}")))
    YAML().dump(shown if "name" in shown else laid_over(base, shown), text)
    workspace.configure(text.getvalue())
    for path, query in QUERIES.items():
        if f"'{Path(path).stem}'" in str([shown.get("tables"), shown.get("exports")]):
            workspace.write(path, query)
    for path in re.findall(r"key_file: (keys/[\w.-]+)", example.text) if "passphrase" not in example.text else ():
        workspace.write(path, pgp_key.public)

    assert "is valid" in workspace.seamline("check").out


def test_queries_run_and_a_manifest_is_as_shown(workspace):
    export = "exports: {everyone: {table: customer_360, destination: crm, path: everyone.csv, channel: none}}"
    workspace.configure(f"{BASE}{EVENTS}\n{export}")
    order = {"type": "track", "event": "Order Completed", "properties": {"revenue": 5}, "timestamp": "2024-12-01"}
    workspace.write("drops/events.json", json.dumps([order | {"messageId": "m1", "userId": "u1"}]))
    workspace.write("drops/people.csv", "id,email,phone,state,no_mail\nc1,ann@example.com,,CA,\n")
    workspace.write("drops/orders.csv", "order_id,id,ordered_at,total\no1,c1,2024-12-01,600\n")
    # The tutorial's queries are run with its own tables, and the cookbook's with its recipes.
    pages = [page for page in PAGES if page.name not in ("tutorial.md", "cookbook.md")]
    for example in examples("sql", pages=pages):
        workspace.write(f"sql/segments/of_{example.page.stem}.sql", example.text)
    workspace.run()

    assert workspace.rows("of_sql", "email", "spent") == [("ann@example.com", 600)]
    assert workspace.rows("of_attribution", "channel", "orders", "revenue") == [("unattributed", 1, 5)]
    text = "".join(page.read_text() for page in pages)
    for query in sorted(set(re.findall(r'seamline sql "(.+?)"', text))):
        assert workspace.seamline("sql", query).out
    (shown,) = (json.loads(each.text) for each in examples("json") if each.page.name == "exports.md")
    manifest = json.loads((workspace.root / "out/_everyone.manifest.json").read_text())
    assert (shown.keys(), shown["parts"][0].keys()) == (manifest.keys(), manifest["parts"][0].keys())


@pytest.mark.server
def test_dag_files_make_dags(workspace):
    workspace.configure(BASE)
    files = [
        each.text.replace("/srv/acme", str(workspace.root)) for each in examples("python") if "airflow" in each.text
    ]
    program = f"""
from airflow.sdk import DAG
for file in {files!r}:
    exec(file, names := {{}})
    assert any(isinstance(each, DAG) and each.tasks for each in names.values()), file
"""
    assert files
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_example_is_of_a_kind_that_is_tested():
    assert {each.language for each in examples()} <= {"yaml", "sql", "sh", "console", "python", "json", "text", "toml"}
    for example in examples("python"):
        compile(example.text, str(example), "exec")
    assert [page.name for page in PAGES if "```" in prose(page)] == []
