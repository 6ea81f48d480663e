"""Whole runs, with the drops or the lake in each kind of store."""

import gzip
import json
import time

import pyarrow as pa
import pytest

from seamline.errors import TransientError
from tests.support.servers import store_at

PROJECT = """
name: acme
lake: "{lake}"
couriers:
  stores: {{url: "{drops}", pgp: {pgp}}}
feeds:
  people:
    courier: stores
    files: "{files}"
    key: [id]
    columns: {{id: string, email: {{type: string, tag: email}}}}
"""
EXPORT = """
destinations:
  crm: {url: out}
exports:
  everyone: {table: customer_360, destination: crm, path: everyone.csv}
"""
LAKES = [pytest.param(kind, marks=pytest.mark.server) for kind in ("s3", "azure")]


def test_encrypted_drops_load(workspace, store_url, pgp_project, pgp_key):
    files = "{{day|format:'yyyy-MM-dd'}}/people *.csv.gz.pgp"
    workspace.configure(PROJECT.format(lake="lake", drops=store_url, pgp=pgp_project, files=files))
    assert "people *" in workspace.run(through="load", code=1).err
    sender = store_at(store_url)
    for number in (1, 2):
        content = gzip.compress(b"id,email\n%d,a@example.com\n" % number)
        sender.write_bytes(f"2025-01-01/people #{number}.csv.gz.pgp", pgp_key.encrypt(content))
    workspace.run(through="load")
    assert workspace.rows("people", "id") == [("1",), ("2",)]
    versions = workspace.versions()
    workspace.run(through="load")
    assert workspace.versions() == versions


def test_a_name_overwritten_each_night_as_by_azure_data_share(workspace, store_url):
    workspace.configure(PROJECT.format(lake="lake", drops=store_url, pgp="null", files="people.csv"))
    sender = store_at(store_url)
    for day, row in [("2025-01-01", b"1,a@example.com"), ("2025-01-02", b"1,b@example.com")]:
        time.sleep(1.1 if store_url.startswith("sftp") else 0)  # SFTP tells times in whole seconds.
        sender.write_bytes("people.csv", b"id,email\n" + row)
        workspace.run(day, through="load")
    assert workspace.rows("people", "id", "email") == [("1", "b@example.com")]


@pytest.mark.parametrize("kind", LAKES)
def test_a_whole_run_with_the_lake_in_a_bucket(workspace, kind, request):
    lake = request.getfixturevalue(f"{kind}_url")
    workspace.configure(PROJECT.format(lake=lake, drops="drops", pgp="null", files="people.csv") + EXPORT)
    workspace.write("sql/database/total.sql", "SELECT count(*) AS people FROM customer_360")
    for day, rows in [("2025-01-01", "1,ann@example.com\n2,bob@example.com"), ("2025-01-02", "2,cy@example.com")]:
        workspace.write("drops/people.csv", f"id,email\n{rows}\n")
        workspace.run(day)
    exported = (workspace.root / "out/everyone.csv").read_text()
    assert [f"{name}@example.com" in exported for name in ("ann", "bob", "cy")] == [True, False, True]
    assert json.loads(workspace.seamline("sql", "SELECT * FROM total", "--format", "jsonl").out) == {"people": 2}
    assert not (workspace.root / "lake").exists()


@pytest.mark.parametrize("kind", LAKES)
def test_of_two_rival_commits_only_one_wins(workspace, kind, request):
    workspace.configure(f"name: acme\nlake: {request.getfixturevalue(f'{kind}_url')}/a lake 100%")
    lake = workspace.context().lake
    for winner in (1, 2):
        rows = pa.table({"n": [winner]})
        first, second = (lake.table("t").change(rows.schema) for _ in range(2))
        first.write([rows])
        second.write([pa.table({"n": [0]})])
        first.commit()
        with pytest.raises(TransientError, match=r"another run|already exists"):
            second.commit()
        assert lake.table("t").scan().collect()["n"].to_list() == [winner]
