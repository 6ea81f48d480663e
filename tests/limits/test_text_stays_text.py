"""Names and values that would mean something to a path, a query, a spreadsheet or a terminal."""

import csv
import io
import json
import sys
import tarfile

import pytest
from ruamel.yaml import YAML

from seamline.stores import Entry
from seamline.stores.folder import FolderStore
from tests.support.files import tar_of, zip_of
from tests.support.servers import store_at

ESCAPES = "\x1b]0;title\x07\x9b2J\u202e"
NAMES = ["*", "^.*$", "a`; DROP TABLE items; --", "{{day}}", "${HOME}", "[/bold]", "=1+1", "%s", "a'b\"c\\", ESCAPES]


def csv_of(*rows):
    csv.writer(out := io.StringIO()).writerows(rows)
    return out.getvalue().encode()


@pytest.fixture
def terminal(monkeypatch):
    """Makes stdout pass for a terminal."""
    return lambda: monkeypatch.setattr(sys.stdout, "isatty", lambda: True)


def is_inert(text):
    return not set(text) & set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_a_members_name_is_only_a_label(feed, workspace, tmp_path, pack):
    names = ["../../../outside.csv", f"{tmp_path}/outside.csv", "..\\..\\outside.csv", "C:/outside.csv"]
    workspace.write("drops/a.bin", pack({name: csv_of(["id", "value"], [n, "a"]) for n, name in enumerate(names)}))
    feed.configure("courier: office, files: a.bin")
    feed.run(1)
    assert feed.rows == ["0,a", "1,a", "2,a", "3,a"]
    assert not list(tmp_path.rglob("*outside*"))


def test_a_link_in_a_tar_is_not_followed(workspace):
    secret = workspace.write("secret.csv", "id\n1\n")
    with tarfile.open(workspace.root / "a.tar", "w") as archive:
        link = tarfile.TarInfo("a.csv")
        link.type, link.linkname = tarfile.SYMTYPE, str(secret)
        archive.addfile(link)
    assert "holds no data files" in workspace.seamline("read", "a.tar", code=1).err


@pytest.mark.parametrize("name", ["a/../../outside.csv", "/outside.csv"])
def test_a_listed_name_cannot_lead_out_of_its_folder(feed, workspace, monkeypatch, name):
    """Every store opens a name through the same check. Only a dishonest server would list such a one."""
    workspace.write("outside.csv", "id,value\n1,a\n")
    (workspace.root / "drops/a").mkdir()
    honest = FolderStore.list

    def listing(store, *arguments, **options):
        return iter([Entry(name, False, 13)]) if store.root.name == "drops" else honest(store, *arguments, **options)

    monkeypatch.setattr(FolderStore, "list", listing)
    feed.configure("courier: office, files: '*.csv'")
    assert "leads outside its folder" in feed.run(1, code=2).err
    assert not list(workspace.root.glob("lake/landed/*/*"))


def test_odd_file_names_headers_and_values_reach_a_query_as_text(workspace, terminal):
    columns = {f"c{place}": {"header": name} for place, name in enumerate(NAMES)}
    items = {"courier": "office", "files": "*.csv", "key": "c0", "columns": columns}
    project = {"name": "a", "couriers": {"office": {"url": "drops"}}, "feeds": {"items": items}}
    workspace.configure(json.dumps(project).replace("${", "$${"))
    for name in NAMES:
        workspace.write(f"drops/{name.replace('/', '')}.csv", csv_of([*NAMES, f"new {ESCAPES}"], [name] * 11))
    terminal()
    result = workspace.run(through="load")
    assert is_inert(result.out + result.err)
    assert workspace.rows("items", "c0", "c9") == sorted((name, name) for name in NAMES)

    shown = workspace.seamline("sql", "SELECT c9 FROM items", "--format", "jsonl").out
    assert is_inert(shown)
    assert sorted(json.loads(line)["c9"] for line in shown.splitlines()) == sorted(NAMES)
    shown = workspace.seamline("sql", "SELECT c9 AS `=2+2` FROM items", "--format", "csv").out
    assert is_inert(shown)
    assert {"'=2+2", "'=1+1"} < set(shown.splitlines())


def test_a_failure_cannot_drive_the_terminal(feed, workspace, terminal):
    workspace.write(f"drops/{ESCAPES}[bold].csv", zip_of({f"{ESCAPES}[red].csv": b"id,value\n\xff"}))
    feed.configure("courier: office, files: '*.csv'")
    said = feed.run(1, code=1).err
    assert is_inert(said)
    assert "[red].csv" in said
    terminal()
    said = workspace.seamline("status", "--day", "2025-01-01", code=1).out
    assert "\x1b]" not in said
    assert not set(said) & set("\x07\x9b\u202e")


def test_read_and_draft_show_odd_names_faithfully(workspace, terminal):
    workspace.write("a.csv", csv_of(NAMES, [ESCAPES] * len(NAMES)))
    terminal()
    shown = workspace.seamline("read", "a.csv").out
    assert is_inert(shown)
    assert json.loads(shown) == dict.fromkeys(NAMES, ESCAPES)
    shown = workspace.seamline("draft", "a.csv").out
    assert is_inert(shown)
    assert len(YAML().load(shown)["feeds"]["a"]["columns"]) == len(NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        "name: " + "[" * 1000 + "]" * 1000,
        "name: " + "[" * 70 + "]" * 70,
    ],
    ids=["aliases", "bottomless", "deep"],
)
def test_a_project_file_is_bounded(workspace, text):
    workspace.configure(text)
    assert "over 500,000 values, or is nested over 64 deep" in workspace.seamline("check", code=2).err


@pytest.mark.server
def test_a_buckets_key_cannot_lead_out_of_its_folder(workspace, s3_url):
    bucket = store_at(s3_url)
    bucket.write_bytes("a/good.csv", b"id\n1\n")
    for key in ("../outside.csv", "a/../../../outside.csv"):
        bucket._client.put_object(Bucket=bucket._bucket, Key=f"root/{key}", Body=b"id\n2\n")
    items = {"courier": "office", "files": "*/*.csv", "key": "id", "columns": {"id": "string"}}
    workspace.configure(json.dumps({"name": "a", "couriers": {"office": {"url": s3_url}}, "feeds": {"items": items}}))
    workspace.run(through="load")
    assert workspace.rows("items", "id") == [("1",)]
    assert not list(workspace.root.parent.rglob("*outside*"))
