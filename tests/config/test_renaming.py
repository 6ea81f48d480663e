"""What `seamline rename` does to the project's files."""

import pytest

PROJECT = """\
# The customers of acme.
name: acme
couriers: {customers: {url: drops/customers}}
destinations: {out: {url: out}}
alerts: {volume_ignores: @}
privacy: {requests: {feed: asks, email: email}}
feeds:
  @:   # Our customers
    courier: customers
    files: "customers.csv"
    key: id
    columns: {id: string, email: {tag: email}, customers: integer}
  asks: {courier: customers, files: asks.csv, key: id, columns: {id: string, email: string}}

customer_360: {priority: ['@'], priority_for: {email: @}}
stitch:
  alone: @:customers
  same_person:
    - ["@:1", "@:2"]
exports:
  one: &usual
    table: @
    destination: out
    channel: none
    path: customers.csv
    fresh: [asks, @]
  two: {<<: *usual, path: two.csv}
  both: {table: [@, asks], target: {@: customers}, destination: out, channel: none, path: "both/{{target}}.csv"}
"""


def project(name):
    return PROJECT.replace("@", name)


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize("by_hand", [False, True])
def test_every_reference_is_edited_and_nothing_else(workspace, start, line_end, by_hand):
    def as_saved(text):
        return (start + text.replace("\n", line_end)).encode()

    workspace.configure(project("customers"))
    workspace.write("drops/customers/customers.csv", "id,email,customers\n1,a@b.org,1\n")
    workspace.write("drops/customers/asks.csv", "id,email\n")
    workspace.run(through="load")
    text = project("customers").replace("  customers:  ", "  clients:  ") if by_hand else project("customers")
    file = workspace.write("seamline.yaml", as_saved(text))
    workspace.seamline("rename", "customers", "clients")
    assert file.read_bytes() == as_saved(project("clients"))


def test_the_feed_of_requests_is_followed_before_there_is_a_lake(workspace):
    workspace.configure(project("customers"))
    workspace.seamline("rename", "asks", "requests")
    assert workspace.context().project.privacy.requests.feed == "requests"
    assert not (workspace.root / "lake").exists()


@pytest.mark.parametrize(
    "query",
    [
        "-- All customers\nSELECT @.id, customers, 'customers' AS origin FROM @ -- é\r\n",
        "\ufeffSELECT c.id FROM `@` c JOIN @ AS clients USING (id)",
        "WITH @ AS (SELECT * FROM @) SELECT @.* FROM @",
        "WITH customers AS (SELECT 1 AS id) SELECT customers.id FROM customers",
        "SELECT * FROM identities WHERE source_table IN ('@', 'asks') AND record_key <> 'customers'",
        "SELECT CASE email_source WHEN '@' THEN 'customers' END AS origin FROM customer_360",
        "SELECT * FROM (SELECT email AS source FROM asks) WHERE source = 'customers'",
    ],
)
def test_a_query_is_edited_where_it_means_the_feed(workspace, query):
    workspace.configure(project("customers"))
    file = workspace.write("sql/database/mine.sql", query.replace("@", "customers").encode())
    workspace.seamline("rename", "customers", "clients")
    assert file.read_bytes() == query.replace("@", "clients").encode()


@pytest.mark.parametrize("query", ["WITH clients AS (SELECT 1)\nSELECT * FROM customers", "SELECT (\nFROM customers"])
def test_a_query_that_cannot_be_edited_is_named(workspace, query):
    workspace.configure(project("customers"))
    workspace.write("sql/database/mine.sql", query)
    assert "sql/database/mine.sql:2: " in workspace.seamline("rename", "customers", "clients", code=2).err
    assert (workspace.root / "seamline.yaml").read_text() == project("customers")
    workspace.write("sql/database/mine.sql", "SELECT * FROM clients")
    workspace.seamline("rename", "customers", "clients")
    workspace.seamline("check")


@pytest.mark.parametrize("written", ['"${FEED}"}', "&name customers}\nowners: *name"])
def test_a_line_that_cannot_be_edited_is_named(workspace, monkeypatch, written):
    monkeypatch.setenv("FEED", "customers")
    text = project("customers").replace("volume_ignores: customers}", f"volume_ignores: {written}")
    workspace.configure(text)
    assert "seamline.yaml:5: alerts.volume_ignores" in workspace.seamline("rename", "customers", "clients", code=2).err
    assert (workspace.root / "seamline.yaml").read_text() == text
    workspace.configure(text.replace(written, "clients}"))
    workspace.seamline("rename", "customers", "clients")
    assert (workspace.root / "seamline.yaml").read_text() == project("clients")


def test_a_name_that_a_feed_and_an_export_share_is_not_guessed(workspace):
    workspace.configure(project("one"))
    assert "both a feed and an export" in workspace.seamline("rename", "one", "first", code=2).err
