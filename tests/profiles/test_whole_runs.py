"""SQL, Stitch, the customer 360 and exports together, through `seamline run`."""

from seamline.sql.lineage import Lineage

PROJECT = """
name: test
couriers: {office: {url: drops}}
feeds:
  raw: {courier: office, files: raw.csv, load: truncate, columns: {id: string, who: string, mail: string}}
tables:
  guests: {key: id, tags: {name: full-name, mail: email}}
  small: {checks: {max_rows: 2}}
destinations: {crm: {url: out}}
exports:
  everyone: {table: customer_360, destination: crm, path: "{{day|format:'dd'}}/everyone.csv"}
  small: {table: small, destination: crm, path: "{{day|format:'dd'}}/small.csv"}
"""
GUESTS = "id,who,mail\n1,ann lee,ann.lee@x.com\n2,ANN LEE,ann.lee@x.com\n3,bob ray,bob.ray@y.com\n"


def test_a_domain_table_is_stitched_and_a_failed_check_holds_back_only_its_export(workspace):
    workspace.configure(PROJECT)
    workspace.write("sql/domain/guests.sql", "SELECT id, initcap(who) AS name, mail FROM raw")
    workspace.write("sql/segments/small.sql", "SELECT person_id, count(*) AS visits FROM guests GROUP BY ALL")
    workspace.write("drops/raw.csv", GUESTS)
    workspace.run("2025-01-01")
    assert workspace.rows("customer_360", "full_name") == [("Ann Lee",), ("Bob Ray",)]
    assert workspace.rows("small", "visits") == [(1,), (2,)]
    context = workspace.context()
    for table in context.lake.table_names():
        assert Lineage(context.project).columns(table) == context.lake.table(table).schema.names

    before = workspace.versions()
    workspace.run("2025-01-01")
    assert workspace.versions() == before

    workspace.write("drops/raw.csv", GUESTS + "4,cy dow,cy.dow@z.com\n")
    assert "max_rows is 2" in workspace.run("2025-01-02", code=1).err
    assert [path.name for path in workspace.root.glob("out/02/*.csv")] == ["everyone.csv"]
    workspace.seamline("accept", "small")
    workspace.run("2025-01-02")
    assert len((workspace.root / "out/02/small.csv").read_text().splitlines()) == 4
