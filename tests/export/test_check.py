import subprocess
import sys

import pytest

PROJECT = """
name: acme
couriers: {drops: {url: drops}}
feeds:
  orders: {courier: drops, files: orders.csv, load: append, columns: {id: string, email: string}}
  stores: {courier: drops, files: stores.csv, load: append, columns: {id: string}}
destinations:
  crm: {url: out}
  inner: {url: out/in}
  db: {database: warehouse}
exports:
  first: {table: stores, destination: crm, path: in/taken.csv, success_file: DONE, days: mon}
  second:
"""


def configure(workspace, settings):
    lines = {"table": "orders", "destination": "crm", **settings}
    workspace.configure(PROJECT + "".join(f"    {key}: {value}\n" for key, value in lines.items()))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"path": "a.cvs"}, ":15: exports.second.path: the path's ending does not name a format. Did you mean `csv`?"),
        ({"path": "a.xlsx"}, "For another ending, add `format`"),
        ({"path": "a{{dya}}.csv"}, ":15: exports.second.path: `dya` is not a variable here. Did you mean `day`?"),
        ({"path": "a{{now|fromat:'y'}}.csv"}, "Did you mean `format`?"),
        ({"path": "a{{now.csv"}, "a placeholder is not closed"),
        ({"path": "a{river}/{yyyy}"}, "`{river}` is not one of Rivery's variables"),
        ({"path": "../a.csv"}, "must lie under the destination's `url`"),
        ({"path": "/a.csv"}, "must lie under the destination's `url`"),
        ({"path": "a.csv", "directory": "a/.."}, "must lie under the destination's `url`"),
        ({"path": "a{{target}}.csv", "target": "../b"}, "a name with no slash"),
        ({"path": "a.csv", "success_file": "../DONE"}, "a plain file name"),
        ({"path": "a{{file_number}}.tgz/b.csv"}, "belongs in the path inside it"),
        ({"path": "a.csv", "split": "{rows: 5}"}, "Put {{file_number}} in `path`"),
        ({"path": "a{{file_number}}.csv", "split": "{rows: 0}"}, "split.rows"),
        ({"path": "a.csv", "table": "[orders, stores]"}, "Put {{table}} in `path`"),
        ({"path": "a.csv", "table": "order"}, "Did you mean `orders`?"),
        ({"path": "a.parquet", "header": "false"}, "`header` is for delimited text"),
        ({"path": "a.csv.pgp"}, "promises PGP, but `crm` has no key"),
        ({"path": "a.csv", "columns": "[emial]"}, ":16: exports.second.columns: `orders` has no column named `emial`"),
        ({"path": "a.csv", "columns": "[_file]"}, "`_file` is internal"),
        ({"path": "a.csv", "hash": "{mail: email}"}, "no column named `mail`"),
        ({"path": "a{{column.state}}.csv"}, "no column named `state`"),
        ({"path": "a.csv", "key": "id"}, "only with `send: changes`"),
        ({"path": "a.csv", "channel": "email"}, "`orders` has no person_id"),
        ({"path": "a.csv", "channel": "sms"}, "no column says who has opted out of sms"),
        ({"path": "a.csv", "fresh": "ordres"}, "no feed named `ordres`"),
        ({"path": "taken.csv", "destination": "inner"}, "this and the export `first` would overwrite each other"),
        ({"path": "in/a.csv", "success_file": "DONE"}, "this and the export `first` would overwrite each other"),
        ({}, "the key `path` is missing"),
        ({"path": "a.csv", "destination": "db"}, "`db` is a database, and this is a setting for files"),
        ({"destination": "db", "send": "changes"}, "applied to a database by key"),
    ],
)
def test_check_names_the_fault(workspace, settings, expected):
    configure(workspace, settings)
    assert expected in workspace.seamline("check", code=2).err


def test_exports_on_different_weekdays_may_share_a_dated_path(workspace):
    second = "    {table: orders, destination: crm, path: in/taken.csv, days: [tue, wed]}"
    workspace.configure((PROJECT + second).replace("in/taken.csv", "'{{day}}/a.csv'"))
    assert "exports: 2" in workspace.seamline("check").out


def test_checking_imports_no_data_library():
    script = "import sys, seamline.export.check; print({'polars', 'pyarrow', 'numpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_one_failing_destination_does_not_stop_the_others(workspace):
    configure(workspace, {"path": "orders.csv"})
    workspace.write("drops/orders.csv", "id,email\n1,a\n")
    workspace.write("drops/stores.csv", "id\n1\n")
    workspace.write("out/in", "a file where the first export needs a folder")
    assert "in/taken.csv" in workspace.run("2025-01-06", code=2).err
    assert (workspace.root / "out/orders.csv").read_text() == "id,email\n1,a\n"
