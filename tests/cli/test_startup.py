"""What a process of its own imports, and how it ends."""

import json
import os
import subprocess
import sys

import polars as pl
import pytest

_DAY = ("--day", "2025-01-01")
_NEVER = {"airflow", "fsspec", "numba", "openpyxl", "requests"}
_SQL = {"grpc", "pysail", "pyspark", "sqlglot"}
_LAKE = {"deltalake", "polars", "ruamel.yaml", "seamline.config.project"}
_DATA = {"deltalake", "numpy", "pandas", "polars", "pyarrow"}
_PROJECT = """
    name: shop
    couriers: {office: {url: drops}}
    feeds: {orders: {courier: office, files: orders.csv, key: id, columns: {id: string, total: integer}}}
    destinations: {crm: {url: out}}
    exports: {all: {table: orders, destination: crm, path: all.csv}}
"""


def _process(*words, before="", **options):
    script = f"from seamline_cli.main import main\nimport json, sys\n{before}\nmain()"
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", script, *words], env=buffered, text=True, check=False, **options)


@pytest.fixture
def shop(workspace):
    workspace.configure(_PROJECT)
    workspace.write("drops/orders.csv", "id,total\na,1\n")
    pl.DataFrame({"id": ["1", "2"], "full_name": ["Ann Lee", None], "postal": "45402"}).write_parquet("in.parquet")
    return workspace


@pytest.mark.parametrize(
    ("words", "unused"),
    [
        (["run", *_DAY, "--through", "load"], _NEVER | _SQL | {"cryptography", "psutil", "rich", "seamline.export"}),
        (["run", *_DAY], _NEVER | _SQL | {"cryptography", "rich"}),
        (["read", "drops/orders.csv"], _NEVER | _SQL | _LAKE | {"cryptography", "rich"}),
        (["status", *_DAY], _NEVER | _SQL | {"cryptography", "seamline.load"}),
        (["sql", "SELECT * FROM orders"], _NEVER | {"cryptography", "seamline.load"}),
        (["stitch", "in.parquet", "--id", "id", "--out", "out.parquet"], _SQL | {"airflow", "pandas"}),
        (["check"], _NEVER | _DATA | {"pyspark"}),
        (["--help"], _SQL | _DATA | {"pydantic", "rich", "seamline.config"}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_command_imports_only_what_it_uses(shop, words, unused):
    if words[0] != "run":
        shop.run()
    listing = "sys.exit = lambda code, exit=sys.exit: (print(json.dumps([*sys.modules])), exit(code))"
    ended = _process(*words, before=listing)
    assert ended.returncode == 0, ended.stderr
    assert not unused.intersection(json.loads(ended.stdout.splitlines()[-1]))


def test_a_misspelt_command_gets_a_suggestion(workspace):
    assert "'status'" in workspace.seamline("statos", code=2).err


def test_output_that_cannot_be_written_is_no_success(shop):
    shop.run()
    reader, writer = os.pipe()
    os.close(reader)
    ended = _process("sql", "SHOW TABLES", stdout=writer)
    os.close(writer)
    assert ended.returncode
